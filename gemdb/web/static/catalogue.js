// The view "Catalogue": its list, and how that is sorted and filtered.

import { get } from "./api.js";
import { $, afterTyping, button, h } from "./dom.js";
import { openSong } from "./editor.js";
import { pagedList, songRow, songTally } from "./lists.js";
import { load, state, watch } from "./state.js";

const COMPARISON = /^(<|>|=)/;

const fieldOptions = () =>
  ["title", "id", ...(state.fields?.fields ?? [])].map((name) => h("option", { value: name }, name));

/** Each filter that is filled in, as its field and its value. */
const filled = () =>
  [...$("#filters").children]
    .map((row) => [$("select", row).value, $("input", row).value.trim()])
    .filter(([, value]) => value);

function filters() {
  const sort = $("#sort").value;
  const where = filled().map(([field, value]) => field + (COMPARISON.test(value) ? "" : "=") + value);
  return [
    ["keyword", $("#browse").value.trim()],
    ["sort", sort && ($("#direction").value === "down" ? "-" : "") + sort],
    ...where.map((each) => ["where", each]),
  ];
}

const list = pagedList("catalogue", $("#view-catalogue"), "songs", {
  filters,
  row(song) {
    const open = button("Open", () => openSong(song), { "aria-label": `Open ${song.title}` });
    return songRow(song, open, [$("#sort").value, ...filled().map(([field]) => field)]);
  },
  tally: songTally,
});

function addFilter() {
  const field = h("select", { "aria-label": "Field", change: list.show }, ...fieldOptions());
  const value = h("input", { "aria-label": "Value", placeholder: "Abba or >1980" });
  const remove = () => {
    row.remove();
    list.show();
  };
  const cross = button("×", remove, { class: "round", "aria-label": "Remove this filter" });
  const row = h("div", { class: "row" }, field, value, cross);
  field.value = state.fields?.fields?.[0] ?? "title";
  afterTyping(value, list.show);
  $("#filters").append(row);
  field.focus();
}

watch(["fields"], () => {
  if (!state.fields.fields) return;
  for (const select of document.querySelectorAll("#sort, #filters select")) {
    const chosen = select.value;
    select.replaceChildren(...select.querySelectorAll("[value='']"), ...fieldOptions());
    select.value = chosen;
    if (select.selectedIndex < 0) select.selectedIndex = 0;
  }
});

watch(["view", "songEdits"], () => {
  if (state.view !== "catalogue") return;
  list.reload();
  load("fields", {}, (signal) => get("fields", null, signal));
});

afterTyping($("#browse"), list.show);
$("#sort").addEventListener("change", () => ($("#direction").hidden = !$("#sort").value));
for (const select of [$("#sort"), $("#direction")]) select.addEventListener("change", list.show);
$("#add-filter").addEventListener("click", addFilter);

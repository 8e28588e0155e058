// The view "Kept hums": list, play, relabel, export and delete them.

import { pathOf, send } from "./api.js";
import { $, button, count, dotted, h, icon, nameOf } from "./dom.js";
import { pagedList, pickSong } from "./lists.js";
import { reporting, toast } from "./notices.js";
import { playButton } from "./player.js";
import { labelChanged } from "./searching.js";
import { humSound } from "./sounds.js";
import { set, state, watch } from "./state.js";

const WHEN = { dateStyle: "medium", timeStyle: "short" };
// The browser gets this long to save the export, before its memory is freed.
const DOWNLOAD_MS = 60_000;

const list = pagedList("kept", $("#view-kept"), "labels", {
  row(label) {
    const title = label.title ?? `${label.song} (no longer in the catalogue)`;
    const when = label.kept && new Date(label.kept).toLocaleString(undefined, WHEN);
    const name = nameOf(title, dotted(label.singer, when));
    if (label.text) name.append(h("pre", { tabindex: 0 }, label.text));
    const pick = () => pickSong((song) => relabel(label, song));
    const remove = () => forget(label.id, `Delete this hum of ${title}?`);
    return h(
      "li",
      {},
      playButton(humSound(label, title)),
      name,
      button("Relabel", pick, { class: "changes", "aria-label": `Relabel the hum of ${title}` }),
      button(icon("bin"), remove, { class: "round changes", "aria-label": `Delete the hum of ${title}` }),
    );
  },
  tally(total) {
    $("#export").disabled = $("#forget").disabled = !total;
    return total ? count(total, "hum") : "None yet. After a search, press “That’s it” on the right song.";
  },
});

const relabel = reporting(async ({ id, title, song: before }, song) => {
  labelChanged(id, await send("PATCH", pathOf("labels", id), { json: { song: song.id } }));
  toast(`The hum of ${title ?? before} is now labelled ${song.title}.`);
});

/** Delete the hum with this `id` or, with none, every hum. */
const forget = reporting(async (id, question) => {
  if (!confirm(`${question} This cannot be undone.`)) return;
  set({ playing: null });
  await send("DELETE", id ? pathOf("labels", id) : "labels?all=true");
  labelChanged(id, null);
  $("nav [aria-current]").focus();
});

const download = reporting(async () => {
  const href = URL.createObjectURL(await send("GET", "labels/export", { patience: Infinity }));
  h("a", { href, download: "hums.zip" }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_MS);
});

watch(["view", "humEdits"], () => state.view === "kept" && list.reload());

$("#singer").value = localStorage.singer ?? "";
$("#singer").addEventListener("input", () => (localStorage.singer = $("#singer").value));
$("#forget").addEventListener("click", () => forget(null, "Delete every kept hum?"));
$("#export").addEventListener("click", download);

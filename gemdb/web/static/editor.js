// The dialog in which one song is shown, edited and removed.

import { get, pathOf, send, server } from "./api.js";
import { $, clock, count, dotted, h, sentence } from "./dom.js";
import { asText, songRow } from "./lists.js";
import { reporting, toast } from "./notices.js";
import { playButton } from "./player.js";
import { songSound } from "./sounds.js";
import { edited, load, set, state, watch } from "./state.js";

const dialog = $("#editor");
const form = $("#song");

export function openSong(summary) {
  const { id } = summary;
  load("opened", { summary }, async (signal) => ({
    song: await get(pathOf("songs", id), null, signal),
  }));
  load("versions", {}, (signal) => get(pathOf("versions", id), null, signal));
  dialog.showModal();
}

/** Give a box its stored text, as the box itself spells it. Only a box that differs is sent. */
function fill(box, text) {
  box.value = text;
  box.dataset.stored = box.value;
  box.readOnly = server.readonly;
  return box;
}

const isChanged = (box) => box.value !== box.dataset.stored;

function fieldRow(name = "", value = "") {
  const nameBox = fill(h("input", { "aria-label": "Field name", placeholder: "Field" }), name);
  const valueBox = fill(h("input", { "aria-label": name || "Field value" }), asText(value));
  if (name) nameBox.readOnly = true;
  else valueBox.addEventListener("input", () => (nameBox.required = Boolean(valueBox.value)));
  return h("div", { class: "row" }, nameBox, valueBox);
}

/** A number if the text is exactly one, unlike "007". An emptied field is null, which removes it. */
const valueOf = (text) => (isFinite(text) && String(Number(text)) === text ? Number(text) : text || null);

/** What the user changed, as the API takes it. */
function changes() {
  const metadata = [...$("#song-fields").children]
    .filter(({ lastChild: value }) => isChanged(value))
    .map((row) => [...row.children].map((box) => box.value.trim()))
    .map(([name, text]) => [name, valueOf(text)]);
  const texts = [$("#song-title"), $("#song-lyrics")].filter(isChanged);
  return {
    ...Object.fromEntries(texts.map((box) => [box.name, box.value.trim()])),
    ...(metadata.length > 0 && { metadata: Object.fromEntries(metadata) }),
  };
}

watch(["opened"], () => {
  if (!state.opened) return dialog.close();
  const { summary, song, error } = state.opened;
  const about = dotted(summary.id, count(summary.notes, "note"), clock(summary.seconds));
  $("#editor-title").textContent = summary.title;
  $("#song-about").replaceChildren(
    playButton(songSound(summary)),
    h("p", { class: "quiet" }, error ? sentence(error.message) : dotted(about, summary.chosen[0])),
  );
  form.hidden = !song;
  if (!song) return;
  fill($("#song-title"), song.title);
  fill($("#song-lyrics"), song.lyrics);
  $("#song-fields").replaceChildren(...Object.entries(song.metadata).map((f) => fieldRow(...f)));
});

watch(["versions"], () => {
  const songs = state.versions?.songs ?? [];
  $("#song-versions").hidden = !songs.length;
  $("#song-versions ul").replaceChildren(...songs.map((song) => songRow(song)));
});

/** Send a change to the opened song. The dialog closes only once that has succeeded. */
const change = reporting(async (method, json, done) => {
  const { song } = state.opened;
  form.inert = true;
  try {
    await send(method, pathOf("songs", song.id), { json });
  } finally {
    form.inert = false;
  }
  if (state.opened?.song === song) set({ opened: null, versions: null });
  edited("songEdits");
  toast(`${done} ${json?.title || song.title}.`);
});

function close(event) {
  event.preventDefault();
  const isEdited = state.opened.song && Object.keys(changes()).length > 0;
  if (!isEdited || confirm("Close without saving your changes?")) set({ opened: null, versions: null });
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  change("PATCH", changes(), "Saved");
});
$("#remove").addEventListener("click", () => {
  const question = `Remove ${state.opened.song.title} from the catalogue?`;
  if (confirm(`${question} Your own file and its kept hums stay.`)) change("DELETE", undefined, "Removed");
});
$("#add-field").addEventListener("click", () => {
  $("#song-fields").appendChild(fieldRow()).firstChild.focus();
});
$("#close-editor").addEventListener("click", close);
dialog.addEventListener("cancel", close);
// A browser obeys a repeated Esc whatever the page says, even if the user chose to keep the changes.
dialog.addEventListener("close", () => state.opened && dialog.showModal());

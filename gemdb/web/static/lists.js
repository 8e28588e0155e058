// Lists that are loaded a page at a time, and the dialog in which a song is picked from one.

import { get } from "./api.js";
import { $, afterTyping, button, clock, count, dotted, h, nameOf, sentence } from "./dom.js";
import { playButton } from "./player.js";
import { songSound } from "./sounds.js";
import { load, state, watch } from "./state.js";

const PAGE = 50;
const LARGEST_PAGE = 500; // The server gives no more items at a time.

/**
 * Show `state[key]` in the list of `parent`, and return the functions that fill it from `path`.
 *
 * `filters()` gives the request's parameters as pairs, `row(item)` draws an item, and
 * `tally(total, filters)` says how many there are. `show` begins at the first page, and `reload`
 * fetches as many items as there were.
 */
export function pagedList(key, parent, path, { filters = () => [], row, tally }) {
  const [list, more] = [$(".list", parent), $(".more", parent)];

  const fetchUpTo = (wanted, kept = [], asked = filters()) =>
    load(key, { items: state[key]?.items, filters: asked }, async (signal) => {
      const items = [...kept];
      for (;;) {
        const count = Math.min(wanted - items.length, LARGEST_PAGE);
        const page = await get(path, [...asked, ["start", items.length], ["count", count]], signal);
        items.push(...page[path]);
        const isDone = page[path].length < count || items.length >= wanted;
        if (isDone) return { items, total: page.total, kept: kept.length };
      }
    });

  watch([key], () => {
    const { items, total, kept, filters, busy, error } = state[key];
    list.setAttribute("aria-busy", Boolean(busy));
    if (busy) return;
    $(".tally", parent).textContent = error ? sentence(error.message) : tally(total, filters);
    more.hidden = Boolean(error) || items.length >= total;
    const rows = error ? [] : items.slice(kept).map(row);
    list[kept ? "append" : "replaceChildren"](...rows);
    if (kept && rows.length) $("button", rows[0]).focus();
  });

  more.addEventListener("click", () => {
    const { items, filters, busy } = state[key];
    if (!busy) fetchUpTo(items.length + PAGE, items, filters);
  });
  return {
    show: () => fetchUpTo(PAGE),
    reload: () => fetchUpTo(Math.max(PAGE, state[key]?.items?.length ?? 0)),
  };
}

/** A field's value as text. Its name may be in any letter case. */
function fieldOf({ metadata }, field) {
  const name = Object.keys(metadata).find((each) => each.toLowerCase() === field.toLowerCase());
  return asText(metadata[name]);
}

export function asText(value) {
  if (Array.isArray(value)) return value.map(asText).join("; ");
  return typeof value === "object" && value ? JSON.stringify(value) : String(value ?? "");
}

/** A song with its artist, its length and the values of `fields`, and then an `action`. */
export function songRow(song, action, fields = []) {
  const artist = fieldOf(song, "artist") || fieldOf(song, "composer");
  const details = new Set([artist, ...fields.map((field) => fieldOf(song, field))]);
  const name = nameOf(song.title, dotted(...details, clock(song.seconds)));
  return h("li", {}, playButton(songSound(song)), name, action);
}

export function songTally(total, filters) {
  const { keyword, where } = Object.fromEntries(filters);
  if (where) return total ? `${count(total, "song")} found` : "No song fits these filters.";
  if (keyword) return total ? `${count(total, "song")} with “${keyword}”` : `No song has “${keyword}”.`;
  return total ? count(total, "song") : "There are no songs yet. Add recordings or scores.";
}

let picked;

const choices = pagedList("choices", $("#picker"), "songs", {
  filters: () => [["keyword", $("#picker [type=search]").value.trim()]],
  row(song) {
    const choose = () => {
      $("#picker").close();
      picked(song);
    };
    return songRow(song, button("This one", choose, { "aria-label": `This one: ${song.title}` }));
  },
  tally: songTally,
});

afterTyping($("#picker [type=search]"), choices.show);

/** Let the user pick a song from the catalogue, and call `then(song)` if they do. */
export function pickSong(then) {
  picked = then;
  $("#picker [type=search]").value = "";
  $("#picker").showModal();
  choices.show();
}

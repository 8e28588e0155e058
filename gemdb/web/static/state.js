// The one owner of what the page knows. Actions change it through `set` and `load`, and whatever
// draws a part of the page `watch`es it. Its values are replaced, never changed in place.
//
// A key that is filled by `load` holds what was asked, and then `busy`, the answer or an `error`.

export const state = {
  view: null, // "find", "catalogue" or "kept".
  // How often this page has changed the catalogue. What shows it loads again when this grows.
  songEdits: 0,
  humEdits: 0, // The same for the kept hums.
  playing: null, // {key, title, source, locked}
  toast: "",

  microphone: "off", // Or "starting", or "on".
  resting: false, // Just after a hum, when the record button does nothing.
  guesses: null, // Loaded: the matches of the hum so far.
  search: null, // Loaded: {query, keyword, found}. The series page has its own kind.
  earlier: null, // The last search that had an answer, to go back to after a failure.
  labelling: null, // {query, label, keys, busy}. `keys` names each labelling, to undo it.
  unlabelled: [], // The earlier hums that have no label, which the user can go back to.
  ideas: null, // Loaded: {keyword, songs, total}, shown before any search.

  catalogue: null, // These three lists are loaded: {items, total, filters}.
  choices: null,
  kept: null,
  fields: null, // Loaded: {fields}, the names to sort and filter by.
  opened: null, // Loaded: {summary, song}, the song in the editor.
  versions: null, // Loaded: {songs}, its other versions.
  report: null, // {title, lines, busy, canApply}, of adding or syncing.
};

const watchers = [];
const loading = {}; // For each key, the AbortController of the request that will fill it.

/** Replace values. An answer that was still to come for one of them is dropped. */
export function set(changes) {
  const changed = Object.keys(changes).filter((key) => state[key] !== changes[key]);
  for (const key of Object.keys(changes)) {
    loading[key]?.abort();
    delete loading[key];
  }
  Object.assign(state, changes);
  for (const { keys, react } of watchers) {
    if (keys.some((key) => changed.includes(key))) react();
  }
}

/** Call `react()` whenever one of `keys` gets another value. */
export const watch = (keys, react) => watchers.push({ keys, react });

/**
 * Set `key` to `asked`, and add the fields that `work(signal)` gives. If the key is set or loaded
 * again meanwhile, the work is aborted. So a late answer never replaces a newer one.
 */
export async function load(key, asked, work) {
  set({ [key]: { ...asked, busy: true } });
  const { signal } = (loading[key] = new AbortController());
  const answer = await work(signal).catch((error) => ({ error }));
  if (!signal.aborted) set({ [key]: { ...asked, ...answer } });
}

/** Count a change to the songs ("songEdits") or the kept hums ("humEdits"). */
export const edited = (key) => set({ [key]: state[key] + 1 });

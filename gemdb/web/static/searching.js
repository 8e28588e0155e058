// What can be done to a search: begin it, repeat it, and label its query.
//
// A query is {kind, name, fields}. Its kind is "hum", "file" or "text", its name is what the page
// calls it, and its fields are those of the form that sends it. A hum also has its `time`.

import { get, pathOf, send } from "./api.js";
import { $ } from "./dom.js";
import { inMemory } from "./files.js";
import { reporting } from "./notices.js";
import { edited, load, set, state } from "./state.js";

const MATCHES = 5;
const GUESSES = 3;
const IDEAS = 6;

const typedKeyword = () => $("#keyword").value.trim();

const matchesOf = (fields, k, keyword, signal) =>
  send("POST", "search", { form: { ...fields, k, keyword, group: true, detail: true }, signal });

/** Before the `next` query takes its place, remember the last answer, and a hum with no label. */
function leaveSearch(next) {
  const { query, label } = labelling();
  const hadNoTune = state.search?.error?.status === 422;
  const left = query?.kind === "hum" && !label && !hadNoTune ? [query] : [];
  set({ unlabelled: [...state.unlabelled, ...left].filter((each) => each !== next) });
  if (state.search?.found) set({ earlier: state.search });
}

/** Search for `query`. If nothing is found, `among` says how many songs were searched. */
export function find(query) {
  const keyword = typedKeyword();
  leaveSearch(query);
  load("search", { query, keyword }, async (signal) => {
    if (query.file) query.fields ??= { file: await inMemory(query.file) };
    const found = await matchesOf(query.fields, MATCHES, keyword, signal);
    if (found.matches.length) return { found };
    return { found, among: (await get("songs", { keyword, count: 0 }, signal)).total };
  });
}

/** Show why no search could be made. */
export function refuse(error) {
  leaveSearch();
  set({ search: { error } });
}

/** Search with the hum so far. A failure is left for the final search to report. */
export function guess(file) {
  if (state.guesses?.busy) return;
  load("guesses", { found: state.guesses?.found }, async (signal) => ({
    found: await matchesOf({ file }, GUESSES, typedKeyword(), signal),
  }));
}

/** Search again or, with no query, list a few songs, since nobody can guess what is there. */
export function refresh() {
  if (state.search?.query) return find(state.search.query);
  const keyword = typedKeyword();
  set({ search: null });
  load("ideas", { keyword }, (signal) => get("songs", { count: IDEAS, keyword }, signal));
}

/** How the query of the current search is labelled. */
export function labelling() {
  const query = state.search?.query;
  return query && state.labelling?.query === query ? state.labelling : { query, keys: [] };
}

/** Change the label by `change(labelling)`. While that is under way, no other change is begun. */
const changeLabel = reporting(async (change) => {
  const before = labelling();
  if (state.labelling?.busy) return;
  set({ labelling: { ...before, busy: true } });
  let changes;
  try {
    changes = await change(before);
  } finally {
    set({ labelling: { ...before, ...changes } });
    edited("humEdits");
  }
});

export const keepAs = (song) =>
  changeLabel(async ({ query, label, keys }) => {
    if (label?.song === song.id) return {};
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const form = { ...query.fields, song: song.id, singer: $("#singer").value, key };
    return { label: await send("POST", "labels", { form }), keys: [...keys, key] };
  });

/** Take back the last labelling. The server knows what the label was before, and whose. */
export const undoLabel = () =>
  changeLabel(async ({ label, keys }) => {
    const form = { key: keys.at(-1) };
    const undone = await send("POST", `${pathOf("labels", label.id)}/undo`, { form });
    return { label: undone.label, keys: keys.slice(0, -1) };
  });

/** Note that the hum with this `id`, or every hum, now has `label`, or is deleted. */
export function labelChanged(id, label) {
  const { query, label: shown } = state.labelling ?? {};
  if (!id || id === shown?.id) set({ labelling: { query, label, keys: [] } });
  edited("humEdits");
}

// The page for a database of series and long recordings. Ids stay text, which is never rounded.
//
// Its `state.search` is {asked, read, position, query, found}: the form as it was sent, what the
// server read in its text, which of those series is the query, its values, and the nearest.

import { get, pathOf, send, server } from "./api.js";
import { $, button, conclude, count, dotted, h, nameOf, revealAnswer, sentence } from "./dom.js";
import { drawFunnel, legend, plot } from "./drawing.js";
import { load, state, watch } from "./state.js";

const ID = /^\s*-?\d+\s*$/;
const EXAMPLE_SAMPLES = 100;
const { length, channels, radius, normalize, cost } = server.settings;
const VALUES = { z: "Value, z-normalised", mean: "Value, less its mean" }[normalize] ?? "Value";

const form = $("#typed");
const stored = async (id, signal) => (await get(pathOf("series", id), null, signal)).values;
const stretchOf = async (name, start, count, signal) =>
  (await get(pathOf("recordings", name), { start, count }, signal)).samples;

/** Search for what the form holds. If its text has several series, `position` chooses one. */
function find(position) {
  const asked = Object.fromEntries(new FormData(form));
  load("search", { asked, position }, async (signal) => {
    if (ID.test(asked.text)) {
      const id = asked.text.trim();
      const query = await stored(id, signal);
      return { query, found: await nearest(asked, query, [id], signal) };
    }
    const read = await readText(asked, signal);
    const query = read.series[read.total === 1 ? 0 : position];
    if (!query) return { read };
    return nearest(asked, query, [], signal).then(
      (found) => ({ read, query, found }),
      (error) => ({ read, error }),
    );
  });
}

function readText({ text, among, ...asked }, signal) {
  const json = { text, for_recordings: among === "recordings" };
  for (const name of ["columns", "ids"]) json[name] = asked[name].match(/[^\s,]+/g) ?? [];
  for (const name of ["decimal", "layout", "labels", "header", "time"]) json[name] = asked[name] || null;
  return send("POST", "read", { json, signal });
}

/** The `stats` of the search, and its `matches`, each with the values to draw. */
async function nearest({ among, k, within, where }, query, exclude, signal) {
  const json = { query, k, within: within || null, where: where.split(";").map((each) => each.trim()) };
  const inRecordings = among === "recordings";
  const options = { json: inRecordings ? json : { ...json, exclude }, signal };
  const answer = await send("POST", inRecordings ? "locate" : "knn", options);
  const matches = answer.distances.map(async (distance, rank) => {
    const known = { distance, metadata: answer.metadata[rank] };
    if (!inRecordings) {
      const id = answer.id_texts[rank];
      return { ...known, title: `Series ${id}`, first: 0, values: await stored(id, signal) };
    }
    const [name, first] = [answer.recordings[rank], answer.offsets[rank]];
    const title = `${name}, from sample ${first.toLocaleString("en")}`;
    return { ...known, title, first, values: await stretchOf(name, first, query.length, signal) };
  });
  return { ...answer, matches: await Promise.all(matches) };
}

/** One channel's values, as the database compares them. */
function normalized(samples, channel) {
  const values = samples.map((sample) => (channels > 1 ? sample[channel] : sample));
  const mean = (numbers) => numbers.reduce((sum, number) => sum + number) / numbers.length;
  const centre = normalize ? mean(values) : 0;
  const centred = values.map((value) => value - centre);
  const spread = normalize === "z" ? Math.sqrt(mean(centred.map((value) => value ** 2))) : 1;
  return centred.map((value) => value / (spread || 1));
}

function card({ title, distance, metadata, first, values }, query, best) {
  const fields = Object.entries(metadata).map(([name, value]) => `${name}: ${value}`);
  const plots = Array.from({ length: channels }, (_, channel) => {
    const yLabel = dotted(channels > 1 && `Channel ${channel + 1}`, VALUES);
    const lines = [values, query].map((samples) => normalized(samples, channel));
    return plot(...lines, { first, xLabel: "Sample", yLabel });
  });
  return h(
    "li",
    { class: best ? "card match best" : "card match" },
    nameOf(title, dotted(`Distance ${distance.toPrecision(4)}`, ...fields)),
    ...plots,
    best && legend("Stored", "The query"),
  );
}

function drawRead({ asked, read, position }) {
  const choice = (name, at) => button(name, () => find(at), { "aria-pressed": at === position });
  const id = ID.test(asked.text) && `For the stored series ${asked.text.trim()}`;
  $("#asked").textContent = read ? `Read ${read.summary}.` : id || "";
  $("#choices").replaceChildren(...(read?.total > 1 ? read.names.map(choice) : []));
}

watch(["search"], () => {
  const { busy, error, read, query, found } = state.search;
  const namesAnOption = error?.message.includes(" --");
  const where = namesAnOption && "Those options are under “How to read the text”.";
  if (busy) conclude("Searching…");
  else if (error?.status === 404) conclude("No such series", sentence(error.message));
  else if (error?.status !== 422 && error) conclude("The search failed", sentence(error.message));
  else if (error && read) conclude("This cannot be searched for", sentence(error.message));
  else if (error) conclude("Check what you pasted", sentence(error.message), where);
  else if (!found) conclude("Which series is the query?", "Choose one, or say how to read the text.");
  else if (!found.matches.length) conclude("Nothing was found");
  else if (found.total === found.matches.length) conclude("Nearest first");
  else conclude(`The nearest ${found.matches.length} of ${found.total.toLocaleString("en")}`);
  if (namesAnOption || (read?.total > 1 && !found)) $("#reading").open = true;
  drawRead(state.search);
  $("#matches").replaceChildren(...(found?.matches ?? []).map((m, rank) => card(m, query, !rank)));
  $("#funnel").hidden = !found;
  if (found) drawFunnel($("#funnel"), found.stats);
  if (!busy) revealAnswer();
});

/** Something to begin with: the first series' id, or else a stretch of the first recording. */
async function example() {
  if (server.count) return (await get("series", { count: 1 })).id_texts[0];
  const [{ name }] = await get("recordings");
  const samples = await stretchOf(name, 0, EXAMPLE_SAMPLES);
  return samples.flat().includes(null) ? "" : samples.map((s) => [s].flat().join("\t")).join("\n");
}

const holdings = [
  server.count && `${server.count.toLocaleString("en")} series of length ${length}`,
  server.recordings && count(server.recordings, "long recording"),
];
$("#about").textContent =
  `${holdings.filter(Boolean).join(" and ") || "No series or recordings yet"}. ` +
  `${radius === null ? "No band" : `Radius ${radius}`}, ${cost} cost, ${normalize ?? "no"} normalisation.`;
$("#among").value = server.recordings && !server.count ? "recordings" : "series";
$("#among").parentElement.hidden = !(server.count && server.recordings);

form.addEventListener("submit", (event) => {
  event.preventDefault();
  find();
});

if (server.count || server.recordings) {
  const text = await example();
  $("#query").value ||= text;
}

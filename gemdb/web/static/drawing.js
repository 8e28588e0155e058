// Pictures: a hum over a piano roll, lines of values, and the pruning funnel.

import { h } from "./dom.js";

const MARGIN = 1.5; // Semitones above and below the notes.
const LEAST_RANGE = 12;
const THINNEST_NOTE = 9; // Per cent of the height.

const percent = (share) => `${(100 * share).toFixed(2)}%`;

/** An SVG path through [x, y] points. A null lifts the pen. */
export const linePath = (points) =>
  points
    .map((point, i) => point && (points[i - 1] ? "L" : "M") + point.map((v) => v.toFixed(4)))
    .join("");

/** A line over the whole of its parent, from points between 0 and 1. */
const stretched = (points, kind) =>
  h(
    "svg",
    { viewBox: "0 0 1 1", preserveAspectRatio: "none" },
    h("path", { class: kind, d: linePath(points) }),
  );

const picture = (label, ...parts) =>
  h("div", { class: "roll", role: "img", "aria-label": label }, h("svg", {}, ...parts));

/** The picture of a passage. Its playhead is moved by `movePlayhead`. */
export function pianoRoll({ notes: { pitches, durations, onsets }, hum }) {
  const seconds = onsets.at(-1) + durations.at(-1) - onsets[0];
  const [low, high] = [Math.min(...pitches), Math.max(...pitches)];
  const range = Math.max(LEAST_RANGE, high - low + 2 * MARGIN);
  const x = (time) => (time - onsets[0]) / seconds;
  const y = (pitch) => 0.5 - (pitch - (low + high) / 2) / range;
  const height = Math.max(1 / range, THINNEST_NOTE / 100);
  const bars = pitches.map((pitch, i) =>
    h("rect", {
      x: percent(x(onsets[i])),
      y: percent(y(pitch) - height / 2),
      width: percent(durations[i] / seconds),
      height: percent(height),
      rx: 3,
    }),
  );
  const inside = (pitch) => pitch && Math.abs(y(pitch) - 0.5) <= 0.55;
  const line = hum.map(([time, pitch]) => (inside(pitch) ? [x(time), y(pitch)] : null));
  const head = h("line", { y1: 0, y2: "100%" });
  const roll = picture("The notes that matched", ...bars, stretched(line, "hum"), head);
  roll.dataset.seconds = seconds;
  return roll;
}

export function movePlayhead(roll, played) {
  const x = percent(Math.min(played / roll.dataset.seconds, 1));
  for (const end of ["x1", "x2"]) roll.querySelector("line").setAttribute(end, x);
}

/** One channel of a stored series with the query over it, on one scale, with both axes. */
export function plot(series, query, { first, xLabel, yLabel }) {
  const low = [...series, ...query].reduce((a, b) => Math.min(a, b));
  const high = [...series, ...query].reduce((a, b) => Math.max(a, b));
  const points = (values) =>
    values.map((value, i) => [i / (values.length - 1 || 1), (high - value) / (high - low || 1)]);
  const lines = [stretched(points(series), "trace"), stretched(points(query), "hum")];
  const axis = (kind, ticks) => h("div", { class: kind }, ...ticks.map((t) => h("span", {}, t)));
  const digits = Math.min(3 + Math.max(0, Math.log10(Math.abs(high) / (high - low || 1))), 15);
  const rounded = (value) => String(Number(value.toPrecision(Math.round(digits))));
  const samples = [first, first + series.length - 1].map((n) => n.toLocaleString("en"));
  return h(
    "figure",
    { class: "plot quiet" },
    h("figcaption", {}, yLabel),
    axis("y", [high, (low + high) / 2, low].map(rounded)),
    picture("The query drawn over the series", ...lines),
    axis("x", [samples[0], xLabel, samples[1]]),
  );
}

export const legend = (under, over) =>
  h("p", { class: "legend quiet" }, h("span", {}, under), over && h("span", {}, over));

/** Fill a <details> element with the stages of a query. */
export function drawFunnel(details, stages) {
  const most = Math.max(1, ...stages.map((stage) => stage.candidates_in));
  const total = stages.reduce((sum, stage) => sum + stage.seconds, 0);
  const ms = (seconds) => (1000 * seconds).toFixed(1);
  const logShare = (part, whole) => percent(Math.min(Math.log1p(part) / Math.log1p(whole) || 0, 1));

  function row({ name, unit, candidates_in: given, candidates_out: kept, seconds }) {
    const [bar, rest] = [h("span", { class: "bar" }), h("span")];
    bar.style.width = logShare(given, most);
    rest.style.width = logShare(kept, given);
    bar.append(rest);
    const stage = h("th", { scope: "row" }, name, h("span", { class: "quiet" }, ` · ${unit}`), bar);
    const cells = [given.toLocaleString("en"), kept.toLocaleString("en"), ms(seconds)];
    return h("tr", {}, stage, ...cells.map((cell) => h("td", {}, cell)));
  }

  const columns = ["Stage", "In", "Out", "ms"].map((name) => h("th", { scope: "col" }, name));
  details.replaceChildren(
    h("summary", {}, "Pruning funnel", h("span", { class: "quiet" }, `${ms(total)} ms`)),
    h(
      "table",
      {},
      h("caption", { class: "quiet" }, "Each bar is what a stage kept of what it was given, on a log scale."),
      h("thead", {}, h("tr", {}, ...columns)),
      h("tbody", {}, ...stages.map(row)),
    ),
  );
}

// The view "Find": the ways to ask, and the matches.

import { adviceOnFailure, adviceOnMatches, adviceOnNoSongs, isWorthRepeating } from "./advice.js";
import {
  $, afterTyping, button, clock, conclude, count, dotted, h, icon, nameOf, revealAnswer, sentence,
} from "./dom.js";
import { drawFunnel, legend, pianoRoll } from "./drawing.js";
import { onPicked } from "./files.js";
import { abandon } from "./listening.js";
import { pickSong, songRow } from "./lists.js";
import { playButton } from "./player.js";
import { find, keepAs, labelling, refresh, undoLabel } from "./searching.js";
import { passageSound } from "./sounds.js";
import { set, state, watch } from "./state.js";

const LONGEST_NAME = 40; // Characters of a typed query that are repeated over its results.
const ABC_HEADER = /^\s*(?![A-G]:[\d.])[A-Z]:/; // "E:2" is a note with its length.

export function findFile([file]) {
  abandon();
  find({ kind: "file", name: file.name, file });
}

function findTyped(text) {
  const words = text.trim().replace(/\s+/g, " ");
  const name = `“${words.slice(0, LONGEST_NAME)}${words.length > LONGEST_NAME ? "…" : ""}”`;
  abandon();
  find({ kind: "text", name, fields: { text } });
}

let drawn = null; // The matches on the page. Drawing them again would close what the user opened.

function draw() {
  const listening = state.microphone === "on";
  const search = listening ? null : state.search;
  const found = listening ? state.guesses?.found : search?.found;
  const name = search?.query?.name;
  const keyword = search?.keyword && `among songs with “${search.keyword}”`;
  $("#asked").textContent = name ? dotted(`For ${name}`, keyword) : "";
  $("#ideas").hidden = listening || Boolean(search);
  $("#after").hidden = !search?.found;

  if (listening) conclude(found?.matches.length ? "Best guesses so far" : "Listening…");
  else if (!search) drawIdeas(state.ideas ?? {});
  else if (search.busy) conclude("Searching…");
  else if (search.error) conclude(...adviceOnFailure(search), waysOn(search));
  else conclude(...adviceOnMatches(search));

  if (found === drawn) return;
  drawn = found;
  const cards = found?.matches.map((match, rank) => card(match, found.good && !rank, search?.query));
  $("#matches").replaceChildren(...(cards ?? []));
  if (search?.found) drawFunnel($("#funnel"), found.stats);
  drawLabel();
}

function drawIdeas({ keyword, songs, total, error }) {
  $("#ideas").hidden = !total;
  if (error) return conclude("The songs cannot be listed", sentence(error.message));
  if (total === 0) return conclude(...adviceOnNoSongs(keyword));
  conclude("From your music");
  if (!total) return;
  $("#ideas ul").replaceChildren(...songs.map((song) => songRow(song)));
  const link = h("a", { href: "#catalogue" }, "Browse the catalogue");
  const among = keyword ? ` with “${keyword}”` : "";
  $("#ideas > p").replaceChildren(`Searching ${count(total, "song")}${among}. `, link);
}

/** Buttons to go on from a failure. */
function waysOn({ error }) {
  const again = isWorthRepeating(error) && button("Try again", refresh, { class: "primary" });
  const back = state.earlier && button("Back to the last results", goBack);
  return (again || back) && h("span", { class: "row wrap" }, again, back);
}

function goBack() {
  $("#keyword").value = state.earlier.keyword;
  find(state.earlier.query);
}

/** A tune's match, with its other versions under it. A guess has no `query`, and no buttons. */
function card(match, best, query) {
  const sure = h("span", {}, h("strong", { class: "confidence" }, chance(match.confidence)), " sure · ");
  const line = match.passage.hum.length > 0 && (query?.kind === "text" ? "Your notes" : "Your hum");
  const others = query ? match.versions : [];
  const versions = h(
    "details",
    { class: "versions" },
    h("summary", {}, count(others.length, "other version")),
    h("ul", { class: "list" }, ...others.map((other) => h("li", {}, ...matchRow(other, query)))),
  );
  return h(
    "li",
    { class: best ? "card match best" : "card match" },
    h("div", { class: "row" }, ...matchRow(match, query, sure)),
    pianoRoll(match.passage),
    best && legend("The melody", line),
    others.length > 0 && versions,
  );
}

function matchRow(match, query, sure) {
  const artist = match.artist && h("span", { class: "artist" }, match.artist);
  const name = nameOf(match.title, artist, sure, `${clock(match.start)}–${clock(match.end)}`);
  const play = playButton(passageSound(match));
  play.disabled = !query;
  const attributes = {
    class: "keep changes",
    title: "Keep this query on the server, labelled with this song",
    "aria-label": `That’s it: ${match.title}`,
    "data-song": match.id,
    click: () => keepAs(match),
  };
  return [play, name, query && h("button", attributes, icon("check"), "That’s it")];
}

const chance = (confidence) =>
  confidence < 0.005 ? "<1%" : `${Math.min(99, Math.round(100 * confidence))}%`;

function drawLabel() {
  const { label, keys, busy } = labelling();
  $("#kept-note").textContent = label
    ? `Kept as ${label.title ?? label.song}.`
    : "Say which song it was, and your query is kept with that label.";
  if (!keys.length && document.activeElement === $("#undo")) $("#other").focus();
  $("#undo").hidden = !keys.length;
  for (const each of document.querySelectorAll(".keep, #undo, #other")) {
    each.setAttribute("aria-disabled", Boolean(busy));
  }
  for (const each of document.querySelectorAll(".keep")) {
    each.setAttribute("aria-pressed", each.dataset.song === label?.song);
    each.lastChild.textContent = each.dataset.song === label?.song ? "Kept" : "That’s it";
  }
}

watch(["microphone", "guesses", "search", "ideas"], draw);
watch(["labelling"], drawLabel);

watch(["microphone", "unlabelled"], () => {
  const buttons = state.unlabelled.map((hum) => button(`Hum of ${hum.time}`, () => find(hum)));
  $("#unlabelled").hidden = !buttons.length || state.microphone !== "off";
  $("#unlabelled .row").replaceChildren(...buttons.reverse());
});

let seenEdits = null;

watch(["view", "songEdits"], () => {
  if (state.view !== "find" || seenEdits === state.songEdits) return;
  seenEdits = state.songEdits;
  refresh();
});

watch(["search"], () => {
  if (state.search?.busy) set({ playing: null });
  else if (state.search && document.activeElement !== $("#keyword")) revealAnswer();
});

$("#typed").addEventListener("submit", (event) => {
  event.preventDefault();
  findTyped($("#melody").value);
});
$("#melody").addEventListener("keydown", (event) => {
  const wantsNewLine = event.shiftKey || event.isComposing || ABC_HEADER.test(event.target.value);
  if (event.key !== "Enter" || (wantsNewLine && !event.ctrlKey && !event.metaKey)) return;
  event.preventDefault();
  $("#typed").requestSubmit();
});
$("#melody").addEventListener("input", ({ target }) => {
  target.rows = target.value.split("\n").length;
});
onPicked($("#choose"), $("#file"), findFile);
afterTyping($("#keyword"), refresh);
$("#other").addEventListener("click", () => pickSong(keepAs));
$("#undo").addEventListener("click", undoLabel);

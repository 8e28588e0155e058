// What the page says when a search has no good answer: a heading, and then what to do.

import { h, sentence } from "./dom.js";

const HOW_TO_HUM =
  "Try ten seconds of its best-known part, on “da-da-da”, close to the microphone.";
const HOW_TO_TYPE = "Try a dozen notes or more, with octaves and lengths if you know them: E4 G4:2.";
const INSTEAD = "You can also choose a recording, or type the notes.";
const STILL_HERE = "Your query is still here.";

// The advice for each status of failure that does not depend on what was hummed or typed.
const FAILURES = {
  refused: [
    "The microphone was refused",
    "Allow it in the site settings, beside the address, and try again.",
    INSTEAD,
  ],
  absent: ["No microphone was found", "Connect one, and try again.", INSTEAD],
  microphone: [
    "The microphone cannot be opened",
    "Close any other program that has it, and try again.",
    INSTEAD,
  ],
  insecure: [
    "The microphone needs HTTPS",
    "Browsers lend it only to localhost and to HTTPS. Start the server with --certificate.",
    INSTEAD,
  ],
  folder: [
    "That is a folder",
    "To search, drop one recording. To add the folder’s songs, drop it on the catalogue.",
  ],
  unreadable: ["The file cannot be opened", "Check that it is still there, and choose it again."],
  offline: ["The server does not answer", "Check the network, and that the server runs.", STILL_HERE],
  late: ["The search took too long", "The server or the network may be busy.", STILL_HERE],
  503: ["The server is busy", "Wait a moment.", STILL_HERE],
};

/** Whether the same query may fare better a second time. */
export const isWorthRepeating = ({ status }) =>
  ["offline", "late", 400, 408].includes(status) || status >= 500;

export function adviceOnFailure({ query, error }) {
  if (error.status in FAILURES) return FAILURES[error.status];
  const reason = sentence(error.message);
  if (error.status === 413) return ["The file is too large", reason, "Twenty seconds are enough."];
  if (error.status !== 422) return ["The search failed", reason];
  if (query.kind === "text") return ["Check what you typed", reason];
  if (query.kind === "hum") return ["No tune was heard", reason, HOW_TO_HUM];
  if (/^(audio|video)\//.test(query.file.type)) {
    return ["This recording cannot be searched", reason, "Choose one with a clear tune in it."];
  }
  return ["This file cannot be searched", reason, "Choose a recording, or a MIDI or ABC file."];
}

/** For when there were no songs to search. */
export function adviceOnNoSongs(keyword) {
  if (keyword) return [`No song has “${keyword}”`, "Check the keyword’s spelling, or clear it."];
  return ["There are no songs yet", h("a", { href: "#catalogue" }, "Add your music")];
}

export function adviceOnMatches({ query, keyword, found, among }) {
  if (found.good) return ["Best match"];
  if (among === 0) return adviceOnNoSongs(keyword);
  const songs = keyword ? `songs with “${keyword}”` : "catalogue";
  const doubt = found.matches.length
    ? `The song may not be in the ${songs}. These are only the nearest.`
    : `Nothing in the ${songs} is like it.`;
  return ["No good match", doubt, query.kind === "text" ? HOW_TO_TYPE : HOW_TO_HUM];
}

// What there is to play: a song, a passage of one, or a kept hum.
//
// A sound is {key, title, label, notes, recording}. `notes()` gives its melody. If it was recorded,
// `recording` has the API's `path` for that, and the seconds from `start` to `end` to play.

import { get, pathOf } from "./api.js";

export const songSound = ({ id, title, chosen }) => ({
  key: `song ${id}`,
  title,
  label: title,
  notes: async () => (await get(pathOf("songs", id))).melody,
  recording: chosen[0]?.startsWith("recording") && whole(pathOf("sound", id)),
});

export const passageSound = ({ id, title, start, end, passage }) => ({
  key: `passage ${id}`,
  title,
  label: `the passage of ${title}`,
  notes: async () => passage.notes,
  recording: passage.recorded && { path: pathOf("sound", id), start, end },
});

export const humSound = ({ id, text }, title) => ({
  key: `hum ${id}`,
  title: `Hum of ${title}`,
  label: `the hum of ${title}`,
  notes: () => get(`${pathOf("labels", id)}/notes`),
  recording: text === null && whole(`${pathOf("labels", id)}/sound`),
});

const whole = (path) => ({ path, start: 0, end: Infinity });

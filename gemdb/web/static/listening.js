// The record button: one hum from press to stop, with its pitch drawn as it comes.

import { $, clock, setIcon } from "./dom.js";
import { linePath } from "./drawing.js";
import { levelOf, noteName, pitchOf } from "./pitch.js";
import { Recorder } from "./recorder.js";
import { find, guess, refuse } from "./searching.js";
import { set, state, watch } from "./state.js";
import { Voice } from "./voice.js";

// These six are in seconds.
const LONGEST = 20; // A recording stops by itself at this length.
const FIRST_GUESS = 2; // The first guess is made after this much pitched sound.
const GUESS_EVERY = 1.5;
const FINAL_PAUSE = 3; // A silence of this length after the hum ends the recording.
const PATIENCE = 8; // So does a silence of this length before the hum.
const SHORTEST_TRACE = 8; // The picture of the pitch is at least this wide.
const HALF_RANGE = 7; // Semitones shown on each side of the hum's middle, at least.
// A pitch this many semitones from that middle is an error of the estimate, and is not drawn.
const OUTLIER = 15;

const MICROPHONE_FAILURES = { NotAllowedError: "refused", NotFoundError: "absent" };
// For this long after a recording ends, a press of the button was meant to stop it, and is ignored.
const REST_MS = 1500;

const button = $("#record");
const invitation = $("#prompt").textContent;
let take = null; // While the microphone is starting or on: {recorder, voice, lastGuess}.

async function begin() {
  if (!navigator.mediaDevices) return refuse({ status: "insecure" });
  const recorder = new Recorder();
  const mine = (take = { recorder, voice: new Voice(), lastGuess: 0 });
  set({ microphone: "starting", playing: null });
  try {
    await recorder.start((samples) => take === mine && hear(samples));
  } catch (error) {
    recorder.stop();
    if (take !== mine) return;
    abandon();
    return refuse({ status: MICROPHONE_FAILURES[error.name] ?? "microphone" });
  }
  if (take !== mine) return recorder.stop();
  recorder.stream.getTracks()[0].addEventListener("ended", () => take === mine && finish());
  set({ microphone: "on" });
}

function hear(samples) {
  const { recorder, voice } = take;
  const [now, level] = [recorder.seconds, levelOf(samples)];
  const pitch = voice.hear(now, pitchOf(samples, recorder.rate), level);
  if (pitch) $("#note").textContent = noteName(pitch);
  drawTrace(voice.trace);
  button.style.setProperty("--level", level);
  $("#prompt").textContent = `${clock(now)} · Press again when you’re done.`;

  const enough = voice.seconds >= FIRST_GUESS;
  if (now >= LONGEST || now - voice.lastHeard >= (enough ? FINAL_PAUSE : PATIENCE)) {
    finish();
  } else if (enough && now - take.lastGuess >= GUESS_EVERY) {
    take.lastGuess = now;
    guess(recorder.file(voice.end));
  }
}

/** Stop any recording, and search with it. */
function finish() {
  if (state.microphone === "starting") abandon();
  if (state.microphone !== "on") return;
  const file = take.recorder.file(take.voice.end);
  stop();
  set({ resting: true });
  setTimeout(() => set({ resting: false }), REST_MS);
  const time = new Date().toLocaleTimeString();
  find({ kind: "hum", name: `your hum of ${time}`, time, fields: { file } });
}

/** Stop any recording, and throw it away. The search before it is still there. */
export function abandon() {
  stop();
  drawTrace([]);
}

function stop() {
  if (state.microphone === "on") take.recorder.stop(); // One that is still starting stops itself.
  take = null;
  set({ microphone: "off", guesses: null });
}

watch(["microphone"], () => {
  const recording = state.microphone === "on";
  $(".ask").classList.toggle("recording", recording);
  button.style.removeProperty("--level");
  setIcon(button, recording ? "stop" : "mic");
  $("span", button).textContent = recording ? "Stop and search" : "Start recording";
  $("#prompt").textContent =
    state.microphone === "starting" ? "Waiting for the microphone…" : invitation;
  $("#note").textContent = "";
});

watch(["resting"], () => button.setAttribute("aria-disabled", state.resting));
watch(["view"], finish); // The microphone is never on while its button is out of sight.
button.addEventListener("click", () => {
  if (state.microphone !== "off") finish();
  else if (!state.resting) begin();
});
addEventListener("keydown", ({ key }) => key === "Escape" && take && abandon());

function drawTrace(trace) {
  const pitches = trace.map(([, pitch]) => pitch).filter(Boolean).sort((a, b) => a - b);
  const middle = pitches[pitches.length >> 1];
  const sound = pitches.filter((pitch) => Math.abs(pitch - middle) < OUTLIER);
  const centre = (sound[0] + sound.at(-1)) / 2;
  const reach = Math.max(HALF_RANGE, sound.at(-1) - centre);
  const seconds = Math.max(SHORTEST_TRACE, trace.at(-1)?.[0] ?? 0);
  const points = trace.map(([time, pitch]) =>
    Math.abs(pitch - middle) < OUTLIER ? [time / seconds, 0.5 - (pitch - centre) / reach / 2] : null,
  );
  $("#live path").setAttribute("d", linePath(points));
  $("#live").classList.toggle("heard", sound.length > 0);
}

// Playback of a sound (see sounds.js): its recording if the server has it, or else its notes.
//
// Either is played in parts, so that its length does not matter. A part is {seconds, play}, and
// `play(output, when)` schedules it. A sound lasts only while `state.playing` has its key.

import { askForToken, send } from "./api.js";
import { $, h, icon, setIcon } from "./dom.js";
import { movePlayhead } from "./drawing.js";
import { reporting } from "./notices.js";
import { hzOf } from "./pitch.js";
import { set, state, watch } from "./state.js";

// These four are in seconds.
const PART = 20; // The length of a part.
const AHEAD = 10; // The next part is fetched this long before it is due.
const LEAD_IN = 0.05; // Playing starts this much later, so that the first note is not clipped.
const RELEASE = 0.1; // A note takes this long to die away.
const VOLUME = 0.3;
const TICK_MS = 30;

let context;
let current = null; // {sound, stopper}

export function playButton(sound) {
  const click = () => (state.playing?.key === sound.key ? set({ playing: null }) : play(sound));
  const attributes = { class: "round play", "aria-label": `Play ${sound.label}`, click };
  const button = h("button", { type: "button", "data-sound": sound.key, ...attributes }, icon("play"));
  drawButton(button);
  return button;
}

const play = reporting(async (sound) => {
  set({ playing: null });
  context ??= new AudioContext();
  context.resume();
  const { signal } = (current = { sound, stopper: new AbortController() }).stopper;
  const output = new GainNode(context);
  output.connect(context.destination);
  signal.addEventListener("abort", () => output.disconnect());
  set({ playing: { key: sound.key, title: sound.title, source: "Loading…" } });
  try {
    await perform(partsOf(sound, signal), output, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    if (!signal.aborted) set({ playing: null });
  }
});

async function perform(parts, output, signal) {
  let began;
  let due = 0;
  async function reach(time) {
    while (context.currentTime < time) {
      const roll = $(".roll.playing");
      if (roll) movePlayhead(roll, Math.max(0, context.currentTime - began));
      await new Promise((resolve) => setTimeout(resolve, TICK_MS));
      signal.throwIfAborted();
    }
  }
  for await (const part of parts) {
    signal.throwIfAborted();
    due = Math.max(due, context.currentTime + LEAD_IN);
    began ??= due;
    part.play(output, due);
    due += part.seconds;
    await reach(due - AHEAD);
  }
  await reach(due + RELEASE);
}

async function* partsOf({ recording, notes }, signal) {
  const announce = (more) => signal.aborted || set({ playing: { ...state.playing, ...more } });
  let refusal = null;
  if (recording) {
    const parts = recordedParts(recording, signal);
    const first = await parts.next().catch((error) => ({ error }));
    if (first.value) {
      announce({ source: "The recording" });
      yield first.value;
      return yield* parts;
    }
    refusal = first.error ?? {};
  }
  signal.throwIfAborted();
  const melody = await notes();
  const locked = refusal?.status === 401;
  const why = locked ? "; the recording needs the token" : "; the recording is not available";
  announce({ source: `The notes${refusal ? why : ""}`, locked });
  yield* synthesisedParts(melody);
}

async function* recordedParts({ path, start, end }, signal) {
  for (; start < end; start += PART) {
    const query = { start, seconds: Math.min(PART, end - start) };
    const wav = await send("GET", path, { query, signal, quietly: true });
    // Past the recording's end, the server gives a file with no samples, which does not decode.
    const buffer = await context.decodeAudioData(await wav.arrayBuffer()).catch(() => null);
    if (!buffer) return;
    yield {
      seconds: buffer.duration,
      play(output, when) {
        const source = new AudioBufferSourceNode(context, { buffer });
        source.connect(output);
        source.start(when);
      },
    };
  }
}

function* synthesisedParts({ pitches, durations, onsets }) {
  const end = onsets.at(-1) + durations.at(-1);
  for (let start = onsets[0]; start < end; start += PART) {
    const notes = [...onsets.keys()].filter((i) => start <= onsets[i] && onsets[i] < start + PART);
    yield {
      seconds: Math.min(PART, end - start),
      play(output, when) {
        for (const i of notes) playNote(pitches[i], when + onsets[i] - start, durations[i], output);
      },
    };
  }
}

function playNote(pitch, begin, seconds, output) {
  const tone = new OscillatorNode(context, { type: "triangle", frequency: hzOf(pitch) });
  const envelope = new GainNode(context, { gain: 0 });
  envelope.gain.setTargetAtTime(VOLUME, begin, 0.004);
  envelope.gain.setTargetAtTime(VOLUME / 2, begin + 0.1 * seconds, 0.25);
  envelope.gain.setTargetAtTime(0, begin + 0.9 * seconds, 0.02);
  tone.connect(envelope).connect(output);
  tone.start(begin);
  tone.stop(begin + seconds + RELEASE);
}

function drawButton(button) {
  const on = button.dataset.sound === state.playing?.key;
  button.setAttribute("aria-pressed", on);
  setIcon(button, on ? "stop" : "play");
  button.closest(".match > .row")?.nextElementSibling.classList.toggle("playing", on);
}

watch(["playing"], () => {
  const { title, source, locked } = state.playing ?? {};
  if (!state.playing) current?.stopper.abort();
  document.querySelectorAll("[data-sound]").forEach(drawButton);
  $("#player").hidden = !state.playing;
  $("#player h3").textContent = title ?? "";
  $("#player p").textContent = source ?? "";
  $("#unlock-sound").hidden = !locked;
});

$("#stop").addEventListener("click", () => set({ playing: null }));
$("#unlock-sound").addEventListener("click", async () => {
  const { sound } = current;
  if (await askForToken()) play(sound);
});

// Tell a voice, frame by frame, from stray pitches and from what drones in the room.

// A voice moves by under this many semitones between frames. More is a new note, or an error.
const SMOOTH = 1.5;
// A sound that stays within `STILL` semitones for `DRONE` seconds comes from a machine.
const STILL = 0.05;
const DRONE = 1;
// A sound whose level is this far below the loudest, which is 28 dB, is the room and not the voice.
const FAINT = 0.4;

export class Voice {
  trace = []; // [seconds, pitch], with 0 for none.
  seconds = 0; // How long the voice has sounded in all.
  lastHeard = 0;
  end = Infinity; // Where the recording should be cut: at a drone that has not stopped.
  #before = { time: 0, pitch: 0 };
  #held = { time: 0, pitch: 0 };
  #loudest = 0;

  /** Take a frame, and return its pitch if that is the voice's. */
  hear(time, pitch, level) {
    const before = this.#before;
    this.#before = { time, pitch };
    if (!pitch || Math.abs(pitch - this.#held.pitch) > STILL) this.#held = { time, pitch };
    const drones = time - this.#held.time > DRONE;
    this.end = drones && this.#held.time > DRONE ? this.#held.time : Infinity;
    const smooth = pitch > 0 && Math.abs(pitch - before.pitch) < SMOOTH;
    const sung = smooth && !drones && level > this.#loudest - FAINT;
    if (sung) {
      this.seconds += time - before.time;
      this.lastHeard = time;
      this.#loudest = Math.max(this.#loudest, level);
    }
    this.trace.push([time, sung ? pitch : 0]);
    if (drones) for (const point of this.trace) if (point[0] >= this.#held.time) point[1] = 0;
    return sung ? pitch : 0;
  }
}

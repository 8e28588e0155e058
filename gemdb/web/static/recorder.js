// The microphone, as samples. Unlike a compressed stream, they make a whole file at any moment.

const RATE = 16000; // About what the server tracks pitch at.
const CUTOFF_HZ = 6000; // This is below half that rate, and above the highest whistle.
const BLOCK = 512;
// These are made for speech, and take a steady hum for noise.
const UNPROCESSED = { echoCancellation: false, noiseSuppression: false, autoGainControl: false };

export class Recorder {
  blocks = [];

  /** Begin recording. `heard(samples)` is given the last two blocks whenever one arrives. */
  async start(heard) {
    // Safari leaves the context suspended unless it is made during the click.
    this.context = new AudioContext();
    this.stream = await navigator.mediaDevices.getUserMedia({ audio: UNPROCESSED });
    await this.context.audioWorklet.addModule(new URL("capture.js", import.meta.url));
    const step = Math.max(1, Math.floor(this.context.sampleRate / RATE));
    this.rate = Math.round(this.context.sampleRate / step);
    this.capture = new AudioWorkletNode(this.context, "capture", {
      channelCount: 1,
      channelCountMode: "explicit",
      processorOptions: { step, size: BLOCK },
    });
    this.capture.port.onmessage = ({ data }) => {
      this.blocks.push(data);
      heard(Float32Array.from([...(this.blocks.at(-2) ?? data), ...data]));
    };
    const lowpass = () => new BiquadFilterNode(this.context, { frequency: CUTOFF_HZ });
    this.source = this.context.createMediaStreamSource(this.stream);
    this.source.connect(lowpass()).connect(lowpass()).connect(this.capture);
    this.capture.connect(this.context.destination); // It is silent, but it keeps the graph running.
    await this.context.resume();
  }

  get seconds() {
    return (this.blocks.length * BLOCK) / this.rate;
  }

  stop() {
    if (this.capture) this.capture.port.onmessage = null;
    this.stream?.getTracks().forEach((track) => track.stop());
    this.context?.close();
  }

  /** What has been heard, up to second `end`, as a 16-bit WAV file. */
  file(end) {
    const blocks = this.blocks.slice(0, (end * this.rate) / BLOCK);
    const samples = new Int16Array(blocks.length * BLOCK);
    const whole = (sample) => 32767 * Math.max(-1, Math.min(1, sample));
    blocks.forEach((block, index) => samples.set(block.map(whole), index * BLOCK));
    const [long, short] = [(...n) => Uint32Array.from(n), (...n) => Uint16Array.from(n)];
    const format = [long(16), short(1, 1), long(this.rate, 2 * this.rate), short(2, 16)];
    const size = samples.byteLength;
    const parts = ["RIFF", long(36 + size), "WAVEfmt ", ...format, "data", long(size), samples];
    return new File(parts, "hum.wav", { type: "audio/wav" });
  }
}

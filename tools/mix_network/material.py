"""What training mixes are made of: voices, karaoke bands, arrangements and instruments' notes."""

import pickle
from pathlib import Path
from typing import NamedTuple

import av
import mido
import numpy as np
import symusic
from numpy.typing import NDArray

from bench import mix_data
from bench.common import scratch
from gemdb.audio.decode import RATE, Audio, decode
from gemdb.audio.pitch import FRAME_RATE, HOP, PitchTrack, track_pitch
from gemdb.audio.transcribe import transcribe
from gemdb.dtw.jit import kernel
from gemdb.errors import InputError
from gemdb.music.melody import Melody, hz_of

FONTS = ("sf2/FluidR3_GM.sf2", "sf3/MuseScore_General.sf3", "sf2/sf_GMbank.sf2")
FONTS += ("sf2/OPL-3_FM_128M.sf2",)
# Each drum kit's font and program. The last two are recordings of real kits.
KITS = [(font, program) for font in FONTS[:3] for program in (0, 8, 16, 24, 25, 32)]
KITS += [("sf2/Black_Pearl_4_LV2.sf2", 0), ("sf2/Red_Zeppelin_4_LV2.sf2", 0)]
PROGRAMS = 120  # The rest of General MIDI is sound effects.
KEYS = range(27, 100, 3)  # The notes that are recorded. Others are played faster or slower.
DRUMS = range(35, 82)
NOTE_SECONDS = 2
HUM_STEPS = {"mir": 4, "ioacas": 1}  # Every so manyth hum is used. MIR-QBSH has few tunes.
PROMPTS = Path("/usr/share/asterisk/sounds")  # Speech: a folder of prompts for each language.
PROMPTS_A_FOLDER = 40  # The longest are used.
LABEL_RATE = 50  # Of the karaoke recordings' pitch labels.

PLAYED = np.dtype([(field, "f4") for field in ("onset", "end", "pitch", "gain")] + [("part", "i4")])


class RecordedVoice(NamedTuple):
    """A recording of one singer, at `RATE`, with an RMS of 1 where it has a pitch."""

    samples: NDArray[np.float32]
    pitch: NDArray[np.float32]  # At `FRAME_RATE`, and 0 for none.
    level: NDArray[np.float32]  # The RMS of each of those frames.
    notes: Melody
    pulses: NDArray[np.int64]  # The position of the strongest sample of each cycle.
    band: NDArray[np.float32] | None  # What a karaoke singer sang to.


class Piece(NamedTuple):
    """An arrangement. `programs` has one entry for each part, and -1 for drums."""

    notes: NDArray[np.void]  # `PLAYED` records, timed in seconds.
    programs: NDArray[np.int64]
    lead: int  # The part with the melody.
    melody: NDArray[np.void]  # The top notes of that part, one at a time.


class Material(NamedTuple):
    singers: list[RecordedVoice]
    hummers: list[RecordedVoice]
    speakers: list[RecordedVoice]
    pieces: list[Piece]
    instruments: NDArray[np.int16]  # Shape (fonts, PROGRAMS, keys, samples).
    kits: NDArray[np.int16]  # Shape (kits, drums, samples).


def load_material(folder: Path) -> Material:
    """Read the material from `folder`. What is missing there is made first, in a few minutes."""
    makers = {
        "singers": lambda: [_singer(song) for song in mix_data.training_karaoke()],
        "hummers": _hummers,
        "speakers": _speakers,
        "pieces": lambda: [*filter(None, map(_piece, mix_data.arrangement_files(held_out=False)))],
        "instruments": lambda: np.stack([_notes(font, range(PROGRAMS), KEYS) for font in FONTS]),
        "kits": lambda: np.concatenate([_notes(font, [kit], DRUMS) for font, kit in KITS]),
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, make in makers.items():
        if not (folder / name).exists():
            print(f"preparing the {name}", flush=True)
            (folder / name).write_bytes(pickle.dumps(make(), protocol=5))
    return Material(*(pickle.loads((folder / name).read_bytes()) for name in makers))


def _singer(song: str) -> RecordedVoice:
    samples = mix_data.karaoke_sound(song, "voice")
    labels = np.loadtxt(mix_data.karaoke_file(song, "pitch"), np.float32)
    at = np.rint(np.arange(len(samples) // HOP) * LABEL_RATE / FRAME_RATE).astype(np.int64)
    band = mix_data.karaoke_sound(song, "band")
    return _voice(samples, labels[np.minimum(at, len(labels) - 1)], band)


def _hummers() -> list[RecordedVoice]:
    voices = []
    for corpus, step in HUM_STEPS.items():
        for hum in mix_data.split_hums(corpus, held_out=False)[::step]:
            try:
                voices.append(_tracked(decode(hum.query)))
            except InputError:
                continue
    return [voice for voice in voices if np.mean(voice.pitch > 0) > 0.4]


def _speakers() -> list[RecordedVoice]:
    voices = []
    for folder in sorted(PROMPTS.glob("??_??_*")):
        files = (file for file in folder.glob("*.g722") if "monkeys" not in file.name)
        for file in sorted(files, key=lambda file: -file.stat().st_size)[:PROMPTS_A_FOLDER]:
            with av.open(file, format="g722") as prompt:
                parts = [frame.to_ndarray()[0] for frame in prompt.decode(audio=0)]
            voices.append(_tracked(Audio(np.concatenate(parts), RATE)))
    return voices


def _tracked(audio: Audio) -> RecordedVoice:
    track = track_pitch(audio)
    return _voice(audio.samples, track.pitches * (track.confidence > 0.5), None)


def _voice(samples: NDArray, pitch: NDArray, band: NDArray | None) -> RecordedVoice:
    frames = min(len(pitch), len(samples) // HOP)
    samples, pitch = samples[: frames * HOP] - samples.mean(), pitch[:frames].astype(np.float32)
    power = np.mean(np.roll(samples, HOP // 2).reshape(frames, HOP) ** 2, axis=1)
    level = np.sqrt(np.convolve(power, [0.25, 0.5, 0.25], "same") + 1e-12).astype(np.float32)
    notes = transcribe(PitchTrack(pitch, FRAME_RATE, 20 * np.log10(level)))
    scale = np.sqrt(power[pitch > 0].mean())
    smooth = np.convolve(samples, np.hanning(13), "same")
    smooth *= np.sign(np.sum(smooth**3))  # The pulses point up or down, by the microphone.
    pulses = _pulses(smooth, np.where(pitch > 0, RATE / hz_of(pitch), 100.0))
    return RecordedVoice(samples / scale, pitch, level / scale, notes, pulses, band)


@kernel
def _pulses(samples: NDArray, periods: NDArray) -> NDArray[np.int64]:
    found = [0]
    while found[-1] + 2 * HOP < len(samples):
        period = periods[(found[-1] + HOP // 2) // HOP]
        first = found[-1] + int(0.88 * period)
        found.append(first + np.argmax(samples[first : first + int(0.24 * period) + 2]))
    return np.array(found)


def _piece(path: Path) -> Piece | None:
    """The arrangement in a file, or None if its melody is not one of its parts."""
    tracks = [track for track in symusic.Score(path).to("second").tracks if len(track.notes)]
    parts = [_played(track, part) for part, track in enumerate(tracks)]
    named = symusic.Score(mix_data.melody_file(path)).to("second").tracks
    wanted = {(round(note.time, 2), note.pitch) for track in named for note in track.notes}
    heard = [{(round(note.time, 2), note.pitch) for note in track.notes} for track in tracks]
    alike = [len(notes & wanted) / len(notes | wanted) for notes in heard]
    lead = int(np.argmax(alike))
    if alike[lead] < 0.7 or tracks[lead].is_drum:
        return None
    top = parts[lead][np.lexsort((-parts[lead]["pitch"], np.rint(parts[lead]["onset"] / 0.04)))]
    top = top[np.diff(top["onset"], prepend=-1) > 0.04]
    top["end"] = np.maximum(top["end"], top["onset"] + 0.12)
    top["end"][:-1] = np.minimum(top["end"][:-1], top["onset"][1:])
    programs = np.array([-1 if track.is_drum else track.program for track in tracks])
    return Piece(np.concatenate(parts), programs, lead, top)


def _played(track: symusic.Track, part: int) -> NDArray[np.void]:
    """A track's notes, with its volume, expression and sustain pedal applied."""
    written, controls = track.notes.numpy(), track.controls.numpy()
    notes = np.zeros(len(track.notes), PLAYED)
    notes["onset"], notes["end"] = written["time"], written["time"] + written["duration"]
    notes["pitch"], notes["part"] = written["pitch"], part
    notes["gain"] = (written["velocity"] / 127) ** 2
    for number, default in ((7, 100), (11, 127)):
        chosen = controls["number"] == number
        latest = np.searchsorted(controls["time"][chosen], notes["onset"] + 0.05)
        notes["gain"] *= (np.append(default, controls["value"][chosen])[latest] / 127) ** 2
    for pedal in track.pedals:
        notes["end"][(notes["end"] > pedal.time) & (notes["end"] < pedal.end)] = pedal.end
    return notes


def _notes(font: str, programs: range | list[int], keys: range) -> NDArray[np.int16]:
    """Record each key of each program. Shape (programs, keys, samples), at one level a program."""
    channel = 9 if keys is DRUMS and "_LV2" not in font else 0
    ticks = 960  # In a second, at MIDI's default tempo.
    track = mido.MidiTrack()
    for program in programs:
        track.append(mido.Message("program_change", channel=channel, program=program))
        for key in keys:
            track.append(mido.Message("note_on", channel=channel, note=key, velocity=100))
            silence = {"channel": channel, "control": 120, "time": NOTE_SECONDS * ticks}
            track.append(mido.Message("control_change", **silence))
    with scratch() as folder:
        mido.MidiFile(tracks=[track]).save(folder / "notes.mid")
        sound = mix_data.synthesise(
            folder / "notes.mid", mix_data.FONTS / font, RATE, effects=False
        )
    shape = len(programs), len(keys), NOTE_SECONDS * RATE
    notes = (sound[0] + sound[1])[: np.prod(shape)].reshape(shape)
    level = np.sqrt(np.mean(notes[..., : RATE // 2] ** 2, axis=(1, 2), keepdims=True))
    return np.clip(notes * (1000 / (level + 1e-9)), -32767, 32767).astype(np.int16)

"""Synthetic sound, and files of it."""

import io

import av
import numpy as np

from gemdb.music.melody import hz_of

TUNE = np.array([57, 59, 61, 62, 64, 61, 66, 64])
NOTE_SECONDS = 0.3


def voice(pitches=TUNE, rate=16_000, harmonics=4):
    """Each pitch for `NOTE_SECONDS`, legato."""
    phase = 2 * np.pi * np.cumsum(np.repeat(hz_of(pitches), round(NOTE_SECONDS * rate))) / rate
    return sum(0.2 * np.sin(n * phase) / n for n in range(1, harmonics + 1)).astype(np.float32)


def chords():
    """Two low chords, as long as `TUNE` together."""
    return sum(voice(np.repeat([45, 50], 4) + step) for step in (0, 7, 16))


def drums(beats):
    """A bass drum and a snare in turn, each beat for `NOTE_SECONDS`."""
    times = np.arange(round(NOTE_SECONDS * 16_000)) / 16_000
    bass = np.sin(2 * np.pi * (50 * times - 2 * np.exp(-40 * times)))
    snare = np.random.default_rng(0).normal(0, 0.4, len(times))
    return np.resize(np.stack([bass, snare]) * 0.6 * np.exp(-20 * times), beats * len(times))


def sounding(melody, notes=TUNE.size):
    """The pitch that `melody` has in the middle of each note of `TUNE`."""
    middles = (np.arange(notes) + 0.5) * NOTE_SECONDS
    return melody.pitches[np.searchsorted(melody.onsets, middles) - 1]


def heard(track, notes=TUNE.size, delay=0.0):
    """The pitch in the middle of each note."""
    middles = delay + (np.arange(notes) + 0.5) * NOTE_SECONDS
    return track.pitches[(middles * track.rate).astype(int)]


def encode(samples, rate=16_000, format="wav", codec="pcm_s16le", video=False, tags=()):
    """The bytes of a file with a channel for each row of `samples`, or no sound for None."""
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
        container.metadata.update(tags)
        streams = []
        if video:
            picture = container.add_stream("mpeg4", rate=10, width=16, height=16)
            black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8), format="rgb24")
            streams.append((picture, black))
        if samples is not None:
            samples = np.ascontiguousarray(np.atleast_2d(samples), np.float32)
            layout = {1: "mono", 2: "stereo", 6: "5.1"}[len(samples)]
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=layout)
            frame.sample_rate = rate
            stream = container.add_stream(codec, rate, {"strict": "-2"}, layout=layout)
            streams.append((stream, frame))
        for stream, frame in streams:
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return file.getvalue()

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


def heard(track, notes=TUNE.size, delay=0.0):
    """The pitch in the middle of each note."""
    middles = delay + (np.arange(notes) + 0.5) * NOTE_SECONDS
    return track.pitches[(middles * track.rate).astype(int)]


def encode(samples, rate=16_000, format="wav", codec="pcm_s16le", video=False):
    """The bytes of a file with a channel for each row of `samples`, or no sound for None."""
    file = io.BytesIO()
    with av.open(file, "w", format=format) as container:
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

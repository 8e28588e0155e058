"""Sound in memory, and decoding a sound or video file to one channel at 16 kHz."""

import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, groupby
from typing import BinaryIO

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector, whole_number
from gemdb.errors import InputError

RATE = 16_000  # What the pitch tracker takes. The highest whistle is well below half of it.
MAX_SECONDS = 15 * 60  # Longer than any song; 58 MB a channel once decoded.
MAX_RATE = 768_000  # The fastest that sound cards go; a resampler's memory grows with it.

# The files that count as recordings when a folder is added. Decoding goes by content alone.
SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".webm"}
    | {".aif", ".aiff", ".caf", ".wma", ".amr", ".3gp", ".mp4", ".mov"}
)

# Only containers that hold their own sound: a playlist would make FFmpeg open other files and URLs.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska,asf,avi,amr",
    "protocol_whitelist": "none",
}


@dataclass(frozen=True, eq=False, init=False)
class Audio:
    """One channel of sound in memory.

    Args:
        samples: Shape (samples,), at any scale. They are kept as a read-only float32 array.
        rate: Samples a second.
    """

    samples: NDArray[np.float32]
    rate: int

    def __init__(self, samples: ArrayLike, rate: int):
        self.__dict__.update(
            samples=finite_vector(samples, "samples"), rate=whole_number(rate, "rate", least=1)
        )


class NotSoundError(InputError):
    """The content is in none of the formats that recordings come in."""


def decode(source: str | os.PathLike[str] | bytes) -> Audio:
    """Decode a recording, or the sound of a video. The format is told from the content.

    Args:
        source: A file's path, or its bytes.

    Returns:
        The sound, mixed to one channel, at `RATE` samples a second.
    """
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            return Audio(_mix(_read_channels(file)), RATE)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def resample(audio: Audio, rate: int) -> NDArray[np.float32]:
    """The samples of `audio` at `rate` samples a second."""
    _check_size(len(audio.samples) / audio.rate, audio.rate)
    if audio.rate == rate or not len(audio.samples):
        return audio.samples
    frame = av.AudioFrame.from_ndarray(audio.samples[None], format="fltp", layout="mono")
    frame.sample_rate = audio.rate
    resampler = av.AudioResampler("fltp", "mono", rate)
    parts = [*resampler.resample(frame), *resampler.resample(None)]
    return np.concatenate([np.empty(0, np.float32), *(part.to_ndarray()[0] for part in parts)])


def _read_channels(file: BinaryIO) -> NDArray[np.float32]:
    """One row for mono sound and two for any other, at `RATE`."""
    try:
        container = av.open(file, "r", container_options=_OPTIONS, metadata_errors="ignore")
    except (av.FFmpegError, OSError):
        raise NotSoundError(
            "not a recording, or a damaged one; gemdb reads WAV, FLAC, MP3, Ogg, Opus, M4A, WebM "
            "and the sound of a video"
        ) from None
    with container:
        # Phones put a spatial track that FFmpeg cannot decode beside the ordinary one.
        stream = next((each for each in container.streams.audio if each.codec_context), None)
        if stream is None:
            raise InputError("the file has no sound track")
        layout = "mono" if stream.codec_context.channels == 1 else "stereo"
        try:
            parts = [part.to_ndarray() for part in _resampled(_frames(container, stream), layout)]
        except av.FFmpegError as error:
            raise InputError(f"the recording is damaged: {error.strerror}") from None
    if not parts:
        raise InputError("the recording is empty")
    return np.concatenate(parts, axis=1)


def _frames(container: InputContainer, stream: av.AudioStream) -> Iterator[av.AudioFrame]:
    """The frames that decode: a recorder that was cut off leaves a broken packet at the end."""
    seconds = 0.0  # Counted, because a header's duration may be missing or a guess.
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue
        for frame in frames:
            seconds += frame.samples / max(frame.sample_rate, 1)
            _check_size(seconds, frame.sample_rate)
            yield frame


def _resampled(frames: Iterator[av.AudioFrame], layout: str) -> Iterator[av.AudioFrame]:
    """The frames at `RATE`. A change of format, as in joined files, needs a new resampler."""
    for _, alike in groupby(
        frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    ):
        resampler = av.AudioResampler("fltp", layout, RATE, frame_size=RATE)
        for frame in chain(alike, [None]):
            yield from resampler.resample(frame)


def _check_size(seconds: float, rate: int) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"the recording is over {MAX_SECONDS // 60} minutes long; cut it shorter")
    if rate > MAX_RATE:
        raise InputError(f"the recording has {rate:,} samples a second; the limit is {MAX_RATE:,}")


def _mix(channels: NDArray[np.float32]) -> NDArray[np.float32]:
    """Add the two channels, or subtract them where a miswired one would cancel the other."""
    if len(channels) == 1:
        return channels[0]
    left, right = channels
    with np.errstate(all="ignore"):  # `Audio` reports NaN and infinity afterwards.
        inverted = np.dot(left - left.mean(), right) < 0
        return (left - right if inverted else left + right) / np.float32(2)

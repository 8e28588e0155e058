"""Sound in memory, and decoding a sound or video file to 16 kHz, whole or a block at a time."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain, groupby
from typing import Any, BinaryIO, NamedTuple

import av
import numpy as np
from av.container import InputContainer
from numpy.typing import ArrayLike, NDArray

from gemdb.common.checks import finite_vector, floats, whole_number
from gemdb.errors import InputError

RATE = 16_000  # What the pitch tracker takes. The highest whistle is well below half of it.
PLAYING_RATE = 44_100  # Of an excerpt: that of most music.
MAX_SECONDS = 15 * 60  # Of sound that is decoded whole, such as a query: 58 MB a channel.
MAX_RATE = 768_000  # The fastest that sound cards go; a resampler's memory grows with it.
# By default each resampler starts idle threads, which last until Python's next full collection.
_RESAMPLER_THREADS = 1
_MOST_CHANNELS = 8  # Of samples in memory. A wider array is some other matrix.

# The files that count as recordings when a folder is added. Decoding goes by content alone.
SUFFIXES = frozenset(
    {".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".aac", ".webm"}
    | {".aif", ".aiff", ".caf", ".wma", ".amr", ".3gp", ".mp4", ".mov", ".m4b", ".m4p"}
    | {".mka", ".wv", ".ape"}
)

# Only containers that hold their own sound: a playlist would make FFmpeg open other files and URLs.
_OPTIONS = {
    "format_whitelist": "wav,w64,aiff,caf,flac,mp3,aac,ogg,mov,matroska,asf,avi,amr,wv,ape",
    "protocol_whitelist": "none",
}
# Tags that are not UTF-8 keep their bytes. From version 19 on, PyAV does this without being asked.
_TAG_OPTIONS: dict[str, Any] = (
    {"metadata_errors": "surrogateescape"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_PROTECTED_CODECS = ("drms", "aavd", "enca")  # Of iTunes, Audible and streaming services.
_SETTLING_SECONDS = 1.0  # After a seek, a decoder's first frames may be faulty.
_CANCELLED = 100  # A side with so many times the middle's power is miswired. A chorus has less.
_BLOCK = 2 * RATE  # Samples.
_OGG_PAGE, _OGG_HEADER_BYTES, _OGG_FIRST_PAGE = b"OggS", 27, 2


@dataclass(frozen=True, eq=False, init=False)
class Audio:
    """One channel of sound in memory.

    Args:
        samples: Shape (samples,), at any scale. They are kept as a read-only float32 array.
            Channels, as (samples, channels) or (channels, samples), are mixed to one.
        rate: Samples a second.
    """

    samples: NDArray[np.float32]
    rate: int

    def __init__(self, samples: ArrayLike, rate: float):
        if isinstance(samples, bytes):
            raise InputError(
                "samples must be numbers, not bytes; give a file's bytes as the query itself, "
                'and read raw 16-bit sound with numpy.frombuffer(data, "<i2")'
            )
        samples = floats(samples, "samples")
        if samples.ndim == 2 and 0 < min(samples.shape) <= _MOST_CHANNELS:
            channels = samples.T if len(samples) > samples.shape[1] else samples
            samples = centred(_middle_and_side(channels))[0]
        if isinstance(rate, float) and rate.is_integer():  # As sound cards report it.
            rate = int(rate)
        self.__dict__.update(
            samples=finite_vector(samples, "samples"), rate=whole_number(rate, "rate", least=1)
        )


class NotSoundError(InputError):
    """The content is in none of the formats that recordings come in."""


class Recording(NamedTuple):
    """An open sound or video file.

    `tags` has the file's tags by their names in lower case. Bytes in them that are not UTF-8 are
    kept as surrogates.

    `blocks` decodes the sound as it is read, at `RATE`, as arrays of the shape (2, samples): the
    middle, which is the mean of left and right, and the side, which is half their difference. Only
    stereo sound has a side other than 0.
    """

    tags: dict[str, str]
    blocks: Iterator[NDArray[np.float32]]


@contextmanager
def open_recording(source: str | os.PathLike[str] | bytes) -> Iterator[Recording]:
    """Open a recording of any length, or a video. The format is told from the content.

    Args:
        source: A file's path, or its bytes.
    """
    with _opened(source) as (file, container):
        stream = _sound_track(container)
        # Ogg keeps its tags with the track. Elsewhere a track's title is not the song's.
        tags = container.metadata | (stream.metadata if container.format.name == "ogg" else {})
        tags = {name.lower(): text for name, text in tags.items()}
        yield Recording(tags, _blocks(_frames(container, file)))


def excerpt(path: str | os.PathLike[str], start: float, seconds: float) -> NDArray[np.int16]:
    """Decode a part of a recording of any length, to listen to.

    Args:
        path: The file.
        start: The second at which the part begins.
        seconds: How long it is at most. It is shorter, or empty, where the recording ends.

    Returns:
        Shape (samples, 2): left and right, at `PLAYING_RATE` samples a second.
    """
    parts: list[NDArray[Any]] = [np.empty((0, 2), np.int16)]
    wanted = round(seconds * PLAYING_RATE)
    with _opened(path) as (_, container):
        stream = _sound_track(container)
        origin = float((stream.start_time or 0) * (stream.time_base or 0))
        if start > _SETTLING_SECONDS:
            with suppress(av.FFmpegError):  # A file that cannot seek is decoded from its start.
                container.seek(round((origin + start - _SETTLING_SECONDS) * av.time_base))
        position = None  # Of the next sample, counted from `start`.
        for frame in _resampled(_decoded(container), "s16", "stereo", PLAYING_RATE):
            if position is None:
                second = 0 if frame.time is None else frame.time - origin
                position = round((second - start) * PLAYING_RATE)
            if position + frame.samples > 0:
                parts.append(frame.to_ndarray().reshape(-1, 2)[max(-position, 0) :])
            position += frame.samples
            if position >= wanted:
                break
    return np.concatenate(parts)[:wanted]


def decode(source: str | os.PathLike[str] | bytes) -> Audio:
    """Decode a recording of up to 15 minutes, or the sound of a video.

    Args:
        source: A file's path, or its bytes. The format is told from the content.

    Returns:
        The sound, mixed to one channel, at `RATE` samples a second.
    """
    blocks, samples = [], 0
    with open_recording(source) as recording:
        for block in recording.blocks:
            blocks.append(block)
            samples += block.shape[1]
            _check_size(samples / RATE, RATE)
    return Audio(centred(np.concatenate(blocks, axis=1))[0], RATE)


def centred(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """The middle and side in `sound`, swapped if a miswired channel has cancelled the middle."""
    middle, side = np.var(sound[:, ::7], axis=1, dtype=np.float64)
    return sound[::-1] if side > _CANCELLED * middle else sound


def resample(audio: Audio, rate: int) -> NDArray[np.float32]:
    """The samples of `audio` at `rate` samples a second."""
    _check_size(len(audio.samples) / audio.rate, audio.rate)
    if audio.rate == rate or not len(audio.samples):
        return audio.samples
    frame = av.AudioFrame.from_ndarray(audio.samples[None], format="fltp", layout="mono")
    frame.sample_rate = audio.rate
    resampler = av.AudioResampler("fltp", "mono", rate, threads=_RESAMPLER_THREADS)
    parts = [*resampler.resample(frame), *resampler.resample(None)]
    return np.concatenate([np.empty(0, np.float32), *(part.to_ndarray()[0] for part in parts)])


@contextmanager
def _opened(source: str | os.PathLike[str] | bytes) -> Iterator[tuple[BinaryIO, InputContainer]]:
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            if isinstance(file, io.BufferedReader) and not file.peek(1):
                raise NotSoundError("the file is empty")  # FFmpeg would seek to before its start.
            with _container(file) as container:
                yield file, container
    except av.FFmpegError as error:
        raise InputError(f"the recording is damaged: {error.strerror}") from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None


def _container(file: BinaryIO) -> InputContainer:
    try:
        return av.open(file, "r", container_options=_OPTIONS, **_TAG_OPTIONS)
    except (av.FFmpegError, OSError):
        raise NotSoundError(
            "not a recording, or a damaged one; gemdb reads WAV, FLAC, MP3, Ogg, Opus, M4A, WebM "
            "and the sound of a video"
        ) from None


def _sound_track(container: InputContainer) -> av.AudioStream:
    # Phones put a spatial track that FFmpeg cannot decode beside the ordinary one.
    stream = next((each for each in container.streams.audio if each.codec_context), None)
    if (
        container.metadata.get("major_brand") == "M4P "
        or "ASF_Protection_Type" in container.metadata
        or (stream and _codec_tag(stream) in _PROTECTED_CODECS)
    ):
        raise InputError("the recording is copy-protected, so that only its own player can read it")
    if stream is None:
        raise InputError("the file has no sound track that can be decoded")
    return stream


def _codec_tag(stream: av.AudioStream) -> str:
    try:
        return stream.codec_context.codec_tag
    except UnicodeDecodeError:  # WAV numbers its codecs, and PyAV takes the number for text.
        return ""


def _frames(container: InputContainer, file: BinaryIO) -> Iterator[av.AudioFrame]:
    """The frames of the sound track, also of an Ogg file that is a chain of several."""
    position = file.tell()
    links = _ogg_links(file) if container.format.name == "ogg" else []
    file.seek(position)
    if len(links) < 2:
        yield from _decoded(container)
        return
    for start, end in links:  # FFmpeg stops at a link whose rate, channels or codec differ.
        with _container(_Part(file, start, end)) as link:  # type: ignore[arg-type]
            yield from _decoded(link)


def _decoded(container: InputContainer) -> Iterator[av.AudioFrame]:
    """The frames that decode: a recorder that was cut off leaves a broken packet at the end."""
    for packet in container.demux(_sound_track(container)):
        try:
            yield from packet.decode()
        except av.InvalidDataError:
            continue


def _ogg_links(file: BinaryIO) -> list[tuple[int, int]]:
    """The first byte of each link of an Ogg file, and the byte after its last."""
    starts, at, was_first = [], file.seek(0), False
    while len(header := file.read(_OGG_HEADER_BYTES)) == _OGG_HEADER_BYTES:
        if not header.startswith(_OGG_PAGE):
            break
        is_first = bool(header[5] & _OGG_FIRST_PAGE)
        if is_first and not was_first:  # A link begins with the first page of each of its tracks.
            starts.append(at)
        at, was_first = file.seek(sum(file.read(header[-1])), os.SEEK_CUR), is_first
    return list(zip(starts, [*starts[1:], file.seek(0, os.SEEK_END)], strict=False))


class _Part:
    """Some bytes of a file, which can be read once from first to last."""

    def __init__(self, file: BinaryIO, start: int, end: int):
        self._file, self._end = file, end
        file.seek(start)

    def read(self, size: int) -> bytes:
        return self._file.read(min(size, self._end - self._file.tell()))


def _blocks(frames: Iterable[av.AudioFrame]) -> Iterator[NDArray[np.float32]]:
    """The middle and side at `RATE`."""
    empty = True
    for part in _resampled(frames, "flt", None, RATE):
        empty = False
        yield _middle_and_side(part.to_ndarray().reshape(part.samples, -1).T)
    if empty:
        raise InputError("the recording is empty")


def _resampled(
    frames: Iterable[av.AudioFrame], format: str, layout: str | None, new_rate: int
) -> Iterator[av.AudioFrame]:
    """Each change of the frames' own format needs a new resampler."""
    for (rate, _, _), alike in groupby(
        frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)
    ):
        _check_size(0, rate)
        resampler = av.AudioResampler(
            format, layout, new_rate, frame_size=_BLOCK, threads=_RESAMPLER_THREADS
        )
        for frame in chain(alike, [None]):
            yield from resampler.resample(frame)


def _middle_and_side(channels: NDArray[Any]) -> NDArray[np.float32]:
    """From the shape (channels, samples) to (2, samples)."""
    if not np.isfinite(channels).all():
        raise InputError("the samples have NaN or infinity")
    block = np.zeros((2, channels.shape[1]), np.float32)
    if len(channels) == 2:
        left, right = channels[0] / 2, channels[1] / 2
        block[0], block[1] = left + right, left - right
    else:
        for channel in channels:  # FFmpeg's own mix would drop the one that it takes for the bass.
            block[0] += channel / len(channels)
    return block


def _check_size(seconds: float, rate: int) -> None:
    if seconds > MAX_SECONDS:
        raise InputError(f"the recording is over {MAX_SECONDS // 60} minutes long; cut it shorter")
    if rate > MAX_RATE:
        raise InputError(f"the recording has {rate:,} samples a second; the limit is {MAX_RATE:,}")

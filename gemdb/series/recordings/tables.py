"""Recordings in storage: a record for each, and its samples in chunks.

A chunk is `[sample, channel]`, as float32 or float64 (see `gemdb.series.rows`).
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gemdb.dtw.metric import FLOAT32, Values
from gemdb.errors import InputError, NotFoundError
from gemdb.index.views import stride_in
from gemdb.series.rows import CHUNK_BYTES, TALLY_TABLE, narrowed, put_samples, samples_in
from gemdb.storage.handle import Problem
from gemdb.storage.metadata import Columns, Fields, MetadataTable
from gemdb.storage.tables import Transaction

RECORDS_TABLE, SAMPLES_TABLE = "recordings", "samples"
NEXT_NUMBER_KEY = 1  # In the tally's table.
CHUNK_SAMPLES = CHUNK_BYTES // FLOAT32  # In all channels together.
CHUNK_BITS = 24  # A chunk's key is its recording's number, and then this many bits for its own.

#: A recording, or a part of one: (n,) or, with several channels, (n, channels).
Samples = Values


class RecordingInfo(NamedTuple):
    """A recording's record. `number` counts up in the order of adding.

    The recording has `size` samples of so many `channels`, which are stored `per_chunk` to a chunk.
    """

    name: str
    number: int
    size: int
    per_chunk: int
    channels: int = 1

    def shape(self, samples: int) -> tuple[int, ...]:
        """The shape of so many of its samples."""
        return (samples,) if self.channels == 1 else (samples, self.channels)

    def chunks(self) -> range:
        """The keys of its chunks."""
        first = self.number << CHUNK_BITS
        return range(first, first + -(-self.size // self.per_chunk))

    def span(self, key: int) -> range:
        """The offsets of the samples in the chunk with this key."""
        first = (key - self.chunks().start) * self.per_chunk
        return range(first, min(first + self.per_chunk, self.size))


def recording_metadata(transaction: Transaction) -> MetadataTable:
    """The recordings' metadata, by their numbers. They are few, so each has a block to itself."""
    return MetadataTable(transaction, "recording metadata", chunk_size=1)


def no_recording(name: object) -> NotFoundError:
    """The error for a name that no recording has."""
    return NotFoundError(f"no recording is named {name!r}")


def name_taken(name: str) -> InputError:
    """The error for a new recording whose name is in use."""
    return InputError(f"there is already a recording {name!r}; append to it, or replace it")


class RecordingTables:
    """The recordings within one transaction."""

    def __init__(self, transaction: Transaction):
        self.records = transaction.table(RECORDS_TABLE)
        self.samples = transaction.table(SAMPLES_TABLE)
        self.metadata = recording_metadata(transaction)
        self._tally = transaction.table(TALLY_TABLE)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.records

    def all(self) -> list[RecordingInfo]:
        """Every recording, in the order of adding."""
        if next(self.records.damaged(), None) is not None:
            raise self.records.damage("a record fails its checksum")
        return self._intact()

    def get(self, name: str) -> RecordingInfo:
        """The recording with this name. Raises `NotFoundError` if there is none."""
        if name not in self:
            raise no_recording(name)
        return RecordingInfo(*self.records.get(name))

    def next_number(self) -> int:
        """A number above those of all recordings that there have been."""
        return int(self._tally.get(NEXT_NUMBER_KEY, 0))

    def add(self, name: str, number: int, samples: Samples, metadata: Columns) -> None:
        """Store a recording, instead of any of that name. `number` is `next_number()` or more."""
        if name in self:
            self.remove(self.get(name))
        self._tally.put(NEXT_NUMBER_KEY, number + 1)
        self.metadata.update(np.array([number]), metadata)
        channels = math.prod(samples.shape[1:])
        per_chunk = max(1, CHUNK_SAMPLES // channels)
        self.append(RecordingInfo(name, number, 0, per_chunk, channels), samples)

    def append(self, recording: RecordingInfo, samples: Samples) -> None:
        """Store `samples` after those that the recording has, and update its record."""
        grown = recording._replace(size=recording.size + len(samples))
        for key in grown.chunks()[recording.size // recording.per_chunk :]:
            span = grown.span(key)
            old = [self.chunk(recording, key)] if span.start < recording.size else []
            new = samples[max(0, span.start - recording.size) : span.stop - recording.size]
            put_samples(self.samples, key, np.concatenate([*old, new]) if old else new)
        self.records.put(grown.name, grown)

    def remove(self, recording: RecordingInfo) -> None:
        """Delete a recording's samples, record and metadata."""
        for key in recording.chunks():
            self.samples.delete(key)
        self.records.delete(recording.name)
        self.metadata.delete(np.array([recording.number]))

    def chunk(self, recording: RecordingInfo, key: int) -> Samples:
        """The samples of one chunk: a view, valid until the transaction ends or writes."""
        value, count = self.samples.view(key), len(recording.span(key))
        if len(value) // stride_in(value) != count * recording.channels:
            raise self.samples.damage(f"record {key} has the wrong size")
        return samples_in(value).reshape(recording.shape(count))

    def fields(self, name: str) -> Fields:
        """The metadata of the recording with this name."""
        return self.metadata.get([self.get(name).number])[0]

    def read(self, name: str, start: int = 0, stop: int | None = None) -> Samples:
        """A copy of the samples from `start` to before `stop`, or to the end if that is sooner."""
        recording = self.get(name)
        stop = recording.size if stop is None else min(stop, recording.size)
        first, skipped = divmod(start, recording.per_chunk)
        keys = recording.chunks()[first : -(-stop // recording.per_chunk)]
        parts = [self.chunk(recording, key) for key in keys]
        samples = np.concatenate([np.zeros(recording.shape(0), np.float32), *parts])
        return narrowed(samples[skipped : skipped + max(0, stop - start)])

    def problems(self) -> Iterator[Problem]:
        """Find damaged records, samples and metadata."""
        recordings = self._intact()
        for _ in self.records.damaged():
            yield Problem("a recording's name and size are damaged", "a recording")
        for recording, key in self._lost_chunks(recordings):
            span = recording.span(key)
            what = f"samples {span.start} to {span.stop - 1} of recording {recording.name!r}"
            yield Problem(f"{what} are damaged", recording.name)
        for numbers in self.metadata.damaged():
            for each in recordings:
                if each.number in numbers:
                    yield Problem(f"the metadata of recording {each.name!r} is damaged", each.name)
        if self._orphans(recordings):
            yield Problem("there are samples that belong to no recording")
        if any(each.number >= self.next_number() for each in recordings):
            yield Problem("the count of recordings is wrong")

    def repair(self) -> None:
        """Turn damaged samples into a gap, and drop a recording whose record is damaged."""
        recordings = self._intact()
        self.records.clear()
        for recording in recordings:
            self.records.put(recording.name, recording)
        for recording, key in self._lost_chunks(recordings):
            gap = np.full(recording.shape(len(recording.span(key))), np.nan, np.float32)
            put_samples(self.samples, key, gap)
        for key in self._orphans(recordings):
            self.samples.delete(key)
        self.metadata.repair(np.array([each.number for each in recordings], np.int64))
        self._tally.put(NEXT_NUMBER_KEY, recordings[-1].number + 1 if recordings else 0)

    def _intact(self) -> list[RecordingInfo]:
        recordings = (RecordingInfo(*record) for record in self.records.values())
        return sorted(recordings, key=lambda recording: recording.number)

    def _lost_chunks(self, recordings: list[RecordingInfo]) -> list[tuple[RecordingInfo, int]]:
        sound = set(self.samples.keys()) - set(self.samples.damaged())
        return [(each, key) for each in recordings for key in sorted(set(each.chunks()) - sound)]

    def _orphans(self, recordings: list[RecordingInfo]) -> set[int]:
        return set(self.samples.keys()).difference(*(each.chunks() for each in recordings))

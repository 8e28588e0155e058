"""Why a hum got its answer, and what became of the song that its singer expected."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.audio.hum import Hum, hum_of_melody, hum_of_track
from gemdb.audio.pitch import FRAME_RATE, PitchTrack
from gemdb.audio.query import Query, read_query, source_of
from gemdb.common.checks import whole_number
from gemdb.common.display import TextTable, clock, count
from gemdb.errors import InputError, reading
from gemdb.lab.reports import rolls
from gemdb.lab.reports.fits import Fit, Note, fit_of, notes_of, sung_notes
from gemdb.lab.reports.funnel import Funnel, funnel_terms
from gemdb.lab.reports.losses import Replay, in_words
from gemdb.lab.reports.report import Block, Chart, Heading, Report
from gemdb.lab.reports.terms import terms
from gemdb.matching.files import PipelineLike
from gemdb.matching.melodies import SongCandidates
from gemdb.music.melody import Melody
from gemdb.music.typed import Contour
from gemdb.songs.database import SongDatabase
from gemdb.songs.narrowing import Narrowing
from gemdb.songs.search.matches import Matches
from gemdb.songs.search.queries import ReadQuery
from gemdb.songs.search.scope import Loss, PageBudget
from gemdb.songs.search.stages import KEYWORD, pipeline_for, scope_for, search, source_for
from gemdb.storage.metadata import Where

WEAKEST = 5  # How many of the weakest notes are listed. The chart and the data have all notes.
IN_TUNE = 1.0  # Semitones. A note that is sung nearer than this to the song's counts as that note.


class Track(NamedTuple):
    """MIDI pitch at each `time` of the recording: `raw` as tracked, `used` as cleaned, or NaN."""

    time: NDArray[np.float32]
    raw: NDArray[np.float32]
    used: NDArray[np.float32]


class Expected(NamedTuple):
    """The song that was expected. It has a `rank` among those with a score, or else a `loss`.

    The `fit` of a song that was lost is its best place had no stage dropped it, if it has any.
    """

    id: str
    title: str
    rank: int | None
    loss: Loss | None
    fit: Fit | None


@dataclass(frozen=True, repr=False)
class Explanation(Report):
    """Why a `query` got its `matches`, which are what `search` gives.

    `track` and `notes` are what was heard. `fits` are those of the first two matches, and
    `expected` is about the song that was expected, if one was named.
    """

    query: str
    track: Track | None
    notes: list[Note]
    matches: Matches
    fits: list[Fit]
    expected: Expected | None

    def to_json(self) -> dict[str, Any]:
        fields = super().to_json()
        return fields | fields["matches"]

    def blocks(self) -> Iterator[Block]:
        yield Heading(f"{self.query}: {self._verdict()}")
        if self.expected is not None and self.expected.rank != 1:
            yield self._about_expected(self.expected)
        yield self._about_first() if self.matches else self._about_nothing()
        if self.matches:
            yield self.matches.table()
            yield terms("confidence", "where")
        if self.notes:
            names = " ".join(rolls.note_name(note.pitch) for note in self.notes)
            yield Heading("What was read" if self.track is None else "What was heard")
            yield Chart("pitch track", partial(rolls.heard, self.track, self.notes))
            yield f"{'The' if self.track is None else 'The likeliest'} notes: {names}"
        compared = self._compared()
        for role, fit in compared.items():
            yield from _fit_blocks(role, fit)
        if any(fit.steps for fit in compared.values()):
            yield terms("sung off by", "evidence")
        if compared:
            yield Heading("What the score is made of")
            yield terms("measure", "points", *["lead"] * (len(compared) > 1))
            yield from _shares(compared)
        funnel = Funnel("search", 1, self.matches.stats)
        yield Heading("What each stage kept")
        yield funnel.table()
        yield funnel_terms([funnel])

    def _verdict(self) -> str:
        if not self.matches:
            return "no song matches"
        title = self.matches[0].song.title
        if not self.matches[0].confidence:  # The pipeline has none.
            return f"the nearest is {title}"
        return title if self.matches.good else f"nothing matches well; the nearest is {title}"

    def _about_first(self) -> str:
        """Why the first match won."""
        first, *others = self.fits
        name = first.title
        if self.expected is not None and self.expected.rank == 1:
            name = f"The expected song, {name},"
        if not others:
            won = f"{name} came first, and no other song is listed."
        elif first.score == others[0].score:
            won = f"{name} ties with {others[0].title}, and came first by the order of their ids."
        else:
            lead, measure = _lead(first, others[0])
            won = f"{name} came first, {lead} points ahead of {others[0].title}."
            won += f" It gains most on {measure}."
        if self.matches[0].confidence and not self.matches.good:
            won += " It is more likely wrong than right: the tune may not be among these songs."
        return f"{won} {_in_tune(first)}".strip()

    def _about_nothing(self) -> str:
        """Why there is no match."""
        stats = self.matches.stats
        emptied = [
            stage.name for stage in stats if stage.candidates_in and not stage.candidates_out
        ]
        if KEYWORD in emptied:
            return "No song has the keyword and the fields that were asked for."
        if emptied:
            return f'No song matches, because the stage "{emptied[-1]}" dropped all that was left.'
        return "No song matches, because there is none to compare the query with."

    def _about_expected(self, expected: Expected) -> str:
        """Where the expected song was lost, or by how much it lost."""
        fit, name = expected.fit, f"The expected song, {expected.title},"
        if expected.loss is None:
            assert fit is not None
            passed = f"{name} passed every stage and came in at number {expected.rank}"
            if self.fits[0].score == fit.score:
                return f"{passed}. It ties with the first, and ties go to the lower id."
            lead, measure = _lead(self.fits[0], fit)
            return f"{passed}, {lead} points behind the first. It loses most on {measure}."
        lost = f'{name} was lost at the stage "{expected.loss.stage}". {expected.loss.reason}'
        if fit is None or not self.fits or np.isnan(fit.score):
            return lost
        scores = f"{fit.score:.2f} points against the first song's {self.fits[0].score:.2f}"
        outcome = (
            "would have come first" if fit.score > self.fits[0].score else "would not have won"
        )
        return f"{lost} With no stage in its way it {outcome}, with {scores}."

    def _compared(self) -> dict[str, Fit]:
        """The first match, beside the expected song or else the second."""
        fits = dict(zip(("first", "second"), self.fits, strict=False))
        if self.expected is not None and self.expected.fit and self.expected.rank != 1:
            fits.pop("second", None)
            fits["expected"] = self.expected.fit
        return fits


def explain(
    database: SongDatabase,
    query: Query,
    *,
    song: str | None = None,
    k: int = 10,
    keyword: str | None = None,
    where: Where | None = None,
    pipeline: PipelineLike = "default",
    page_budget: PageBudget = "auto",
) -> Explanation:
    """Search `database` for `query` as `Database.search` does, and say why it got its answer.

    `song` is the id of the song that was expected; the `Explanation` then says which stage lost it.
    `k`, `keyword`, `where`, `pipeline` and `page_budget` are those of `search`.
    """
    if not isinstance(database, SongDatabase):
        raise InputError("explain needs an open database of songs; for series, use inspect")
    k, read = whole_number(k, "k", least=1), read_query(query)
    chosen = pipeline_for(read, pipeline)
    with database.snapshot() as snapshot:
        number = None if song is None else snapshot.number(song)
        find = partial(search, snapshot, read, k, keyword=keyword, where=where, pipeline=chosen)
        with reading(source_of(query)):
            # A first search compiles kernels and verifies pages, which would distort the times.
            find(page_budget=page_budget)
            matches = find(page_budget=page_budget)
        narrowing = Narrowing.of(keyword, where)
        scope, _ = scope_for(snapshot, narrowing, page_budget)
        replay, hum = Replay(source_for(read, chosen), scope, chosen, k), _hum_of(read)
        fits = [_best_fit(replay, hum, snapshot.number(match.song.id)) for match in matches[:2]]
        expected = None if number is None else _expected(replay, hum, number, matches, narrowing)
    name = os.fspath(query) if isinstance(query, str | os.PathLike) else "The query"
    heard = _heard(read, hum)
    return Explanation(name, *heard, matches, [fit for fit in fits if fit], expected)


def _best_fit(
    replay: Replay, hum: Hum | None, number: int, parts: list[SongCandidates] | None = None
) -> Fit | None:
    """A song's best fit among the candidates in `parts`, which are by default the survivors."""
    song = replay.scope.snapshot.song(number)
    parts = parts or [each.candidates for each in replay.outcomes]
    fits = [
        fit_of(song, number, found, replay.pipeline, hum)
        for found in parts
        if number in found.label
    ]
    return max(fits, key=lambda fit: fit.score, default=None)


def _expected(
    replay: Replay, hum: Hum | None, number: int, matches: Matches, narrowing: Narrowing
) -> Expected:
    song = replay.scope.snapshot.song(number)
    if fit := _best_fit(replay, hum, number):
        listed = [match.song.id for match in matches]
        higher = [each.candidates.label[each.scores > fit.score] for each in replay.outcomes]
        ahead = max(len(set(np.concatenate(higher).tolist()) - {number}), len(listed))
        rank = 1 + (listed.index(song.id) if song.id in listed else ahead)
        return Expected(song.id, song.title, rank, None, fit)
    fit = _best_fit(replay, hum, number, replay.unfiltered(number))
    return Expected(song.id, song.title, None, replay.loss(number, narrowing), fit)


def _hum_of(query: ReadQuery) -> Hum | None:
    if isinstance(query, Contour):
        return None
    return hum_of_melody(query) if isinstance(query, Melody) else hum_of_track(query)


def _heard(query: ReadQuery, hum: Hum | None) -> tuple[Track | None, list[Note]]:
    if not isinstance(query, PitchTrack):
        return None, notes_of(query) if isinstance(query, Melody) else []
    assert hum is not None
    time = np.arange(len(query.pitches), dtype=np.float32) / np.float32(query.rate)
    frame = hum.time[:-1].searchsorted(time - 0.5 / FRAME_RATE)
    kept = (hum.weight[frame] > 0) & (np.abs(hum.time[frame] - time) <= 0.5 / FRAME_RATE)
    raw = np.where(query.pitches > 0, query.pitches, np.nan)
    return Track(time, raw, np.where(kept, hum.pitch[frame], np.nan)), sung_notes(hum)


def _lead(first: Fit, other: Fit) -> tuple[str, str]:
    """The points by which `first` leads, and the measure that gives it most of them, in words."""
    pairs = zip(first.shares, other.shares, strict=True)
    share, _ = max(pairs, key=lambda pair: pair[0].points - pair[1].points)
    points = f"{first.score - other.score:.2f}"
    return points if float(points) else "under 0.01", f"the measure {in_words(share.measure)}"


def _in_tune(fit: Fit) -> str:
    """How many of the song's notes the query has, if they were aligned."""
    if not fit.steps:
        return ""
    near = sum(abs(step.sung.pitch - step.note.pitch) < IN_TUNE for step in fit.steps)
    notes = count(len(fit.steps), "note")
    return f"Of the {notes} of the song that the query covers, it has {near} within a semitone."


def _shares(fits: dict[str, Fit]) -> Iterator[Block]:
    """With two fits, the measures that part them most come first. Equal ones share a row."""
    points = np.array([[share.points for share in fit.shares] for fit in fits.values()])
    first, roles = next(iter(fits.values())), list(fits)
    leads = points[0] - points[1] if len(fits) > 1 else points[0]
    order = np.argsort(-np.abs(leads), kind="stable")
    equal = (leads == 0) & (len(fits) > 1) & leads.any()
    order = order[~equal[order]]
    named = [(first.shares[at].measure, float(leads[at])) for at in order]
    yield Chart("shares of the score", partial(rolls.leads, named, roles))
    rows = [
        [first.shares[at].measure]
        + [f"{s.points:z.2f} ({s.value:.3g})" for s in (fit.shares[at] for fit in fits.values())]
        + [f"{leads[at]:+.2f}"] * (len(fits) > 1)
        + [first.shares[at].description]
        for at in order
    ]
    if equal.any():
        both = f"{points[0, equal].sum():.2f}"
        rows.append(["the others", both, both, "0", "These earn both songs the same."])
    lead = [f"{leads.sum():+.2f}"] * (len(fits) > 1)
    rows.append(["score", *(f"{fit.score:.2f}" for fit in fits.values()), *lead, ""])
    numbers = [f"{role}: points (value)" for role in roles] + ["lead"] * len(lead)
    yield TextTable(["measure", *numbers, "meaning"], rows, numbers)


def _fit_blocks(role: str, fit: Fit) -> Iterator[Block]:
    yield Heading(f"{role.capitalize()}: {fit.title}, {clock(fit.start)}-{clock(fit.end)}")
    yield Chart(f"{role} song", partial(rolls.aligned, fit))
    scored = f"This place scores {fit.score:.2f} points."
    if fit.overlay is not None and (key := round(fit.overlay.key, 1)):
        way = "above" if key > 0 else "below"
        scored += f" The query lies {abs(key):.1f} semitones {way} the song; any key is as good."
    yield scored
    if fit.steps:
        yield f"{_in_tune(fit)} These have the least evidence:"
        columns = ("note", "query's second", "sung off by", "evidence")
        rows = [
            (rolls.note_name(note.pitch), f"{sung.start:.2f}")
            + (f"{sung.pitch - note.pitch:+z.1f}", f"{evidence:+.2f}")
            for note, sung, evidence in sorted(fit.steps, key=lambda step: step.evidence)[:WEAKEST]
        ]
        yield TextTable(columns, rows, set(columns) - {"note"})

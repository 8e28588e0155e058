"""The last two parts of a pipeline: the score that ranks candidates, and the confidence."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gemdb.errors import InputError

RIVALS = 30  # The best songs that a confidence is judged against. Later ones hardly change it.


class Curve(NamedTuple):
    """The points that a measure earns: linear between the `values`, and level beyond them."""

    measure: str
    values: tuple[float, ...]
    points: tuple[float, ...]


@dataclass(frozen=True)
class Ranker:
    """A `score{ ... }` block: the sum of one curve for each measure. Higher is better.

    A line is `measure,value:points,value:points,...`, with the values rising.
    """

    curves: tuple[Curve, ...]

    @classmethod
    def parse(cls, numbered_lines: Iterable[tuple[int, str]]) -> "Ranker":
        """Read the lines inside a score block, each given with its number in the file."""
        curves = []
        for number, line in numbered_lines:
            measure, *knots = (field.strip() for field in line.strip(", \t").split(","))
            try:
                values, points = np.array([knot.split(":") for knot in knots], dtype=float).T
                valid = np.isfinite([values, points]).all() and (np.diff(values) > 0).all()
            except ValueError:
                valid = False
            if not valid:
                raise InputError(
                    "a line of a score block is measure,value:points,value:points "
                    f"with rising values, such as no_ldtw,0:10,5:0; not {line.strip()!r}",
                    line=number,
                )
            curves.append(Curve(measure, tuple(values.tolist()), tuple(points.tolist())))
        if not curves:
            raise InputError("a score block needs at least one measure")
        return cls(tuple(curves))

    def lines(self) -> list[str]:
        """The lines inside the score block of a pipeline file."""
        return [
            ",".join(
                [measure, *(f"{v:.6g}:{p + 0:.4g}" for v, p in zip(values, points, strict=True))]
            )
            for measure, values, points in self.curves
        ]

    @property
    def measures(self) -> tuple[str, ...]:
        """The name of each curve's measure."""
        return tuple(curve.measure for curve in self.curves)

    def shares(self, matrix: NDArray[np.floating]) -> NDArray[np.float64]:
        """Each measure's points. Both `matrix` and the result are (candidates, measures).

        A measure that is undefined (NaN) for a candidate earns its curve's lowest points.
        """
        shares = np.empty(matrix.shape)
        for column, curve in enumerate(self.curves):
            shares[:, column] = np.interp(matrix[:, column], curve.values, curve.points)
        if (undefined := np.isnan(shares)).any():
            shares = np.where(undefined, [min(curve.points) for curve in self.curves], shares)
        return shares

    def score(self, matrix: NDArray[np.floating]) -> NDArray[np.float64]:
        """Each candidate's sum of points, for a `matrix` of shape (candidates, measures)."""
        return self.shares(matrix).sum(axis=1)


class Confidence(NamedTuple):
    """A `confidence,bias,score,lead,size,floor` line: the chance that a match is right.

    Its log odds are `bias + score * s + lead * ln(1 + s - r) + size * ln(songs)`, where `s` is the
    match's score and `r` the soft maximum of its rivals' scores and `floor`. The floor stands for
    the tunes that the catalogue lacks. Each further `measure:weight` adds its product.
    """

    bias: float
    score: float
    lead: float
    size: float
    floor: float
    terms: tuple[tuple[str, float], ...] = ()

    @classmethod
    def parse(cls, fields: Sequence[str]) -> "Confidence":
        """Read the `fields` of a confidence line, after the word confidence."""
        with suppress(ValueError):
            bias, score, lead, size, floor = numbers = [float(field) for field in fields[:5]]
            terms = [(name.strip(), float(w)) for name, w in (f.split(":") for f in fields[5:])]
            if np.isfinite([*numbers, *(weight for _, weight in terms)]).all():
                return cls(bias, score, lead, size, floor, tuple(terms))
        raise InputError(
            f"a confidence line has five numbers ({', '.join(cls._fields[:5])}), "
            "and may go on with measure:weight"
        )

    def line(self) -> str:
        """The confidence line of a pipeline file."""
        numbers = (f"{weight:.4g}" for weight in self[:5])
        return ",".join(["confidence", *numbers, *(f"{n}:{w:.4g}" for n, w in self.terms)])

    @property
    def measures(self) -> tuple[str, ...]:
        """The name of each further term's measure."""
        return tuple(name for name, _ in self.terms)

    def log_odds(
        self, scores: ArrayLike, rivals: ArrayLike, songs: ArrayLike, matrix: ArrayLike = ()
    ) -> NDArray[np.float64]:
        """The log odds that each match is right.

        `scores` and `rivals` (from `rival_scores`) have an entry for each match. `songs` is the
        size of the catalogue, and `matrix` is (matches, measures).
        """
        scores = np.asarray(scores)
        lead = scores - np.logaddexp(rivals, self.floor)
        lead = np.copysign(np.log1p(np.abs(lead)), lead)
        odds = self.bias + self.score * scores + self.lead * lead + self.size * np.log(songs)
        return odds + np.nan_to_num(matrix) @ np.array([weight for _, weight in self.terms])

    def probability(
        self, scores: ArrayLike, rivals: ArrayLike, songs: ArrayLike, matrix: ArrayLike = ()
    ) -> NDArray[np.float64]:
        """The chance that each match is right. The parameters are those of `log_odds`."""
        return np.exp(-np.logaddexp(0, -self.log_odds(scores, rivals, songs, matrix)))


def rival_scores(
    scores: NDArray[np.floating], same: NDArray[np.bool_] | None = None
) -> NDArray[np.float64]:
    """For each match, the soft maximum (log-sum-exp) of the `scores` of its rivals.

    `same` is (matches, scores), and is true where a score is the match's own or that of another
    version of its tune. Without it, each score is a match and all others are its rivals.
    """
    if same is None:
        same = np.eye(len(scores), dtype=bool)
    return np.logaddexp.reduce(np.where(same, -np.inf, scores), axis=1, initial=-np.inf)

"""The bootstrap test of how accuracy falls as the catalogue grows (thesis 3.3.4)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gemdb.common.checks import whole_number
from gemdb.errors import InputError
from gemdb.lab.evaluation import DEPTH, owners_ahead
from gemdb.lab.examples import (
    Catalogue,
    Example,
    Examples,
    Progress,
    candidates_for,
    checked_examples,
    for_each,
)
from gemdb.matching.files import PipelineLike, load_pipeline

RANKED = 1000  # Songs scored for each query. An answer below these is lost at every size.
STEPS = 5  # Sizes tested when none are given.


class Scale(NamedTuple):
    """Means over the rounds at one size of catalogue, each with its standard deviation."""

    size: int
    mrr: float
    mrr_deviation: float
    top1: float
    top1_deviation: float
    top10: float
    top10_deviation: float


def bootstrap(
    catalogue: Catalogue,
    examples: Examples,
    *,
    sizes: Sequence[int] | None = None,
    rounds: int = 1000,
    pipeline: PipelineLike = "default",
    threads: int | None = None,
    progress: Progress | None = None,
) -> list[Scale]:
    """Accuracy among the examples' answers and other songs drawn with replacement, at each size.

    Each query is searched once, in the whole catalogue, and ranked again among each draw.
    """
    loaded, given = load_pipeline(pipeline), checked_examples(catalogue, examples)
    whole_number(rounds, "rounds", least=1)
    least, most = len({example.answer for example in given}), len(catalogue)
    if sizes is None:
        sizes = np.unique(np.geomspace(least, most, STEPS).round().astype(int)).tolist()
    sizes = list(sizes) if isinstance(sizes, Iterable) else [sizes]
    for size in sizes:
        if not least <= whole_number(size, "a size", least=1) <= most:
            raise InputError(f"sizes go from {least:,}, the answers alone, to {most:,}, not {size}")

    def work(example: Example) -> tuple[int, NDArray[np.int64] | None]:
        candidates, answer = candidates_for(catalogue, example, loaded)
        return answer, owners_ahead(loaded.run(candidates, k=RANKED), answer)

    results = for_each(work, given, threads=threads, progress=progress)
    searched = [result for result in results if not isinstance(result, InputError)]
    ahead = [owners for _, owners in searched if owners is not None]
    query = np.repeat(np.arange(len(ahead)), [len(owners) for owners in ahead])
    rivals, rival = np.unique(np.concatenate([np.empty(0, int), *ahead]), return_inverse=True)
    always = np.isin(rivals, [answer for answer, _ in searched])
    chances = np.append(~always / max(most - least, int((~always).sum()), 1), 0)

    random = np.random.default_rng(0)
    scales = []
    for size in sizes:
        figures = np.empty((rounds, 3))
        for row in figures:
            # The last count takes the draws of songs that outrank no answer.
            copies = random.multinomial(size - least, chances)[:-1] + always
            ranks = 1 + np.bincount(query, copies[rival], len(ahead))
            row[:] = ((ranks <= DEPTH) / ranks).sum(), (ranks == 1).sum(), (ranks <= 10).sum()
        figures /= len(given)
        scales.append(Scale(size, *np.c_[figures.mean(0), figures.std(0)].ravel().tolist()))
    return scales

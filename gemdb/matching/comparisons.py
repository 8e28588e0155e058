"""The comparisons of Wang's thesis. Each compares two matrices row by row, the query's first.

Both are (candidates, length), and the result is (candidates,). In one of the two, every row is the
same series. Series of different lengths are stretched to the longer. The first line of each
docstring is what `gemdb measures` shows.
"""

import numpy as np
from numpy.typing import NDArray

from gemdb.dtw.jit import lean_kernel
from gemdb.dtw.metric import Cost, Metric, rescale
from gemdb.dtw.pairs import ldtw_matrix
from gemdb.matching.registry import comparison
from gemdb.matching.transforms import Matrix


@comparison("subtraction", takes=("scalar", "series"))
def subtraction(query: Matrix, reference: Matrix) -> Matrix:
    """The query's less the candidate's."""
    return query - reference if query.ndim == 1 else np.subtract(*_alike(query, reference)).mean(1)


@comparison("ratio", takes=("scalar",))
def ratio(query: Matrix, reference: Matrix) -> Matrix:
    """The query's over the candidate's, less 1."""
    return np.where(query == reference, 0, np.where(reference == 0, np.nan, query / reference - 1))


@comparison("manhattan_dis")
def manhattan(query: Matrix, reference: Matrix) -> Matrix:
    """Mean absolute difference."""
    return np.abs(np.subtract(*_alike(query, reference))).mean(axis=1)


@comparison("euclidean")
def euclidean(query: Matrix, reference: Matrix) -> Matrix:
    """Root mean square difference."""
    return np.sqrt(np.square(np.subtract(*_alike(query, reference))).mean(axis=1))


@comparison("env_dis", takes=("envelope",))
def envelope_distance(query: Matrix, envelope: Matrix) -> Matrix:
    """Mean distance of the query from the candidate's envelope."""
    query, envelope = _alike(query, envelope)
    return np.abs(query - np.clip(query, envelope[:, 0], envelope[:, 1])).mean(axis=1)


@comparison("ldtw")
def ldtw(query: Matrix, reference: Matrix, percent: float = 5.0) -> Matrix:
    """LDTW distance, with a radius of 1 and this percentage of the query's length."""
    return _ldtw(query, reference, percent, "squared")


@comparison("ldtwabs")
def ldtw_absolute(query: Matrix, reference: Matrix, percent: float = 5.0) -> Matrix:
    """The same LDTW, with absolute differences in place of squares."""
    return _ldtw(query, reference, percent, "absolute")


@comparison("edit")
def edit_distance(query: Matrix, reference: Matrix) -> NDArray[np.int64]:
    """Fewest elements to change, add or drop, to make one series the other."""
    one, many = _one_and_many(query, reference)
    return edits(one[0], many, anywhere=False)[:, 0]


def _alike(query: Matrix, reference: Matrix) -> tuple[Matrix, Matrix]:
    if query.shape[-1] < reference.shape[-1]:
        return rescale(query, reference.shape[-1]), reference
    if query.shape[-1] > reference.shape[-1]:
        return query, rescale(reference, query.shape[-1])
    return query, reference


def _one_and_many(query: Matrix, reference: Matrix) -> tuple[Matrix, Matrix]:
    """Whichever side repeats one series, as a single row, and then the other side."""
    return (query[:1], reference) if query.strides[0] == 0 else (reference[:1], query)


def _ldtw(query: Matrix, reference: Matrix, percent: float, cost: Cost) -> Matrix:
    radius = 1 + int(query.shape[1] * percent / 100)
    one, many = _alike(*_one_and_many(query, reference))
    return ldtw_matrix(one, many, Metric.of(one.shape[1], radius, cost, None))[0].astype(np.float32)


LANES = 64  # Texts that are compared side by side, in the processor's vector lanes.
# To find a stretch, a cell of the table is a count of edits in this unit, plus the position where
# its stretch starts. So one minimum finds both the fewest edits and the earliest start. The unit
# must be a power of two, and more than the notes that a line may have.
EDIT = 2**17


def edits(
    pattern: NDArray[np.number], texts: NDArray[np.number], *, anywhere: bool
) -> NDArray[np.int64]:
    """The edit distance from `pattern` (length,) to each row of `texts` (texts, length).

    With `anywhere`, the pattern is matched with the nearest stretch of a row, and with the earliest
    if several tie. Returns (texts, 3): the distance, and the start and end of the stretch.
    """
    padded = np.zeros((-(-len(texts) // LANES) * LANES, texts.shape[1]), texts.dtype)
    padded[: len(texts)] = texts
    blocks = padded.reshape(len(padded) // LANES, LANES, texts.shape[1]).swapaxes(1, 2)
    best, end = np.empty((2, len(blocks), LANES), np.int32)
    cells, unit = np.empty((2, len(pattern) + 1, LANES), np.int32), EDIT if anywhere else 1
    _edits(pattern.astype(np.float32), blocks.astype(np.float32, "C"), unit, cells, best, end)
    found = np.stack([*np.divmod(best.ravel(), unit), end.ravel()], axis=1)
    return found[: len(texts)].astype(np.int64)


@lean_kernel
def _edits(
    pattern: NDArray[np.float32],
    blocks: NDArray[np.float32],
    unit: int,
    cells: NDArray[np.int32],
    best: NDArray[np.int32],
    end: NDArray[np.int32],
) -> None:
    """Fill `best` with each text's least cell in the last row, and `end` with its column.

    `blocks` is `[block, position, lane]`. `unit` is `EDIT` to find a stretch, and 1 to compare
    whole texts. `cells` holds the last two columns of the table.
    """
    # With the constant LANES as their bound, the loops would be unrolled instead of vectorised.
    size, lanes, anywhere = len(pattern), blocks.shape[2], unit > 1
    for block in range(len(blocks)):
        for lane in range(lanes):
            for i in range(size + 1):
                cells[0, i, lane] = i * unit
            best[block, lane], end[block, lane] = size * unit, 0
        for j in range(1, blocks.shape[1] + 1):
            old, new, values = cells[1 - j % 2], cells[j % 2], blocks[block, j - 1]
            for lane in range(lanes):
                new[0, lane] = j
            for i in range(size):
                symbol, diagonal, left = pattern[i], old[i], old[i + 1]
                above, out = new[i], new[i + 1]
                for lane in range(lanes):
                    changed = np.int32(diagonal[lane] + (unit if values[lane] != symbol else 0))
                    gap = np.int32(unit + min(left[lane], above[lane]))
                    out[lane] = min(changed, gap)
            for lane in range(lanes):
                # Without the start's bits, a later stretch wins only by having fewer edits.
                if not anywhere or new[size, lane] < best[block, lane] & -unit:
                    best[block, lane], end[block, lane] = new[size, lane], j

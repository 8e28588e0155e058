"""Which stage holds a query back, and what a user can change about it."""

from collections.abc import Iterator, Sequence

from gemdb.common.display import percent
from gemdb.lab.reports.funnel import Funnel
from gemdb.lab.reports.indexes import IndexShape
from gemdb.lab.reports.terms import ENVELOPE, LDTW, PAGE_BOXES, R_TREE, TRANSFORMED

FEW_PAGES = 8  # An index this small is read whole before the R-tree can help.
QUICK_SECONDS = 0.001  # A query of a small index that takes less is not worth tuning.
NEARLY_A_SCAN = 0.5  # If a larger share of the series reaches LDTW, the index hardly helps.
# The frames are too coarse if the envelope keeps less than this share of what its transform passed.
LOOSE_FRAMES = 0.3
WASTED = 0.2  # Compacting pays if this share of the segments is removed, or of the file is free.
WASTED_BYTES = 10_000_000  # Less free space than this is not worth mentioning, whatever its share.

_SWEEP = "The sweep (--sweep) tries the choices on a sample."
_FEWER_PAGES = (
    "That time grows with the pages read for each window. A lower page_budget in search reads "
    "fewer, and may lose matches; a keyword narrows the songs and loses none. " + _SWEEP
)
_OF_SEARCH = {
    "hum windows": "Cutting the hum takes the same time in any catalogue: nothing to change.",
    R_TREE: "Choosing pages takes longer than reading them, so the index has nothing to gain.",
    TRANSFORMED: _FEWER_PAGES,
    ENVELOPE: _FEWER_PAGES,
    LDTW: _FEWER_PAGES,
    "skim": "The skim's time goes with the number of notes. Shards share it among more cores.",
    "votes": "It reads the notes of the likeliest songs. A keyword narrows those songs.",
}
_OF_FILTERS = (
    "That time grows with the {into} places that reach it. To send it fewer, save the default "
    "pipeline, tighten the filters before this stage, and check the result with gemdb evaluate."
)


def search_advice(funnel: Funnel) -> str:
    stage = funnel.slowest
    of_filters = _OF_FILTERS.format(into=funnel.mean(stage.candidates_in))
    return f"{_slowest(funnel)} {_OF_SEARCH.get(stage.name, of_filters)}"


def phrase_advice(funnel: Funnel) -> str:
    return f"{_slowest(funnel)} The layout of phrases is fixed; a smaller k prunes more."


def series_advice(funnel: Funnel, shape: IndexShape) -> str:
    return f"{_slowest(funnel)} {_of_series(funnel, shape)}"


def recordings_advice(funnel: Funnel) -> str:
    return (
        f"{_slowest(funnel)} Recordings have no index, so the time grows with their length. "
        "where= leaves whole recordings out, a smaller k or radius prunes more, and threads= "
        "shares out several queries."
    )


def upkeep_advice(shapes: Sequence[IndexShape], free: int, size: int) -> Iterator[str]:
    """Whether to compact a file of `size` bytes, of which `free` are unused."""
    removed = max(shape.removed for shape in shapes)
    if removed > WASTED:
        yield (
            f"{percent(removed)} of the segments were removed, and queries still read them. "
            "Run gemdb compact."
        )
    if free > max(WASTED * size, WASTED_BYTES):
        yield f"{percent(free, size)} of the file is free space. Run gemdb compact."


def _slowest(funnel: Funnel) -> str:
    stage, seconds = funnel.slowest, funnel.stats.seconds
    return (
        f'The slowest stage of {funnel.call} is "{stage.name}", with '
        f"{percent(stage.seconds, seconds)} of {funnel.milliseconds(seconds)} ms."
    )


def _of_series(funnel: Funnel, shape: IndexShape) -> str:
    if shape.pages <= FEW_PAGES and funnel.stats.seconds < QUICK_SECONDS * funnel.queries:
        return "An index this small is read whole, and has nothing to tune."
    stage, tree = funnel.slowest, funnel.stage(R_TREE)
    reaching = stage.candidates_in / (funnel.queries * shape.segments)
    ways = "A smaller k prunes more, and threads= shares the work."
    if shape.radius:
        ways = f"A smaller radius tightens every bound, but changes the answers. {ways}"
    if stage.name == R_TREE:
        larger = " A larger page_size leaves fewer pages." * (shape.pages > FEW_PAGES)
        return (
            "Choosing pages takes longer than reading them. Send queries as a matrix, which share "
            f"most of that cost.{larger}"
        )
    if stage.name == TRANSFORMED:
        read = funnel.stage(PAGE_BOXES).candidates_out
        return (
            f"It reads every series in {percent(read, tree.candidates_in)} of the "
            "pages. A smaller page_size makes tighter boxes, and fewer frames make each series "
            f"cheaper to test. {_SWEEP}"
        )
    if reaching > NEARLY_A_SCAN and (stage.name == LDTW or shape.frames == shape.length):
        return (
            f"{percent(reaching)} of the series reach it, so this is close to a full scan: the "
            "nearest are hardly nearer than the others, as in noise or among few series. Smoothing "
            f"noisy series would help. {ways}"
        )
    kept = stage.candidates_out / max(stage.candidates_in, 1)
    if stage.name == ENVELOPE and kept < LOOSE_FRAMES and shape.frames < shape.length:
        return (
            f"It turns away {percent(1 - kept)} of what the transformed envelope lets through, so "
            f"{shape.frames} frames lose detail that matters here. Try more frames. {_SWEEP}"
        )
    return (
        f"{percent(reaching)} of the series reach it, and most of those would pass with any number "
        f"of frames: the envelope itself is what is loose. {ways}"
    )

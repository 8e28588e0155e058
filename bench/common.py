"""What benchmarks share: options, the corpora, timing and tables."""

import argparse
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from gemdb.lab.examples import Example, read_examples

T = TypeVar("T")

DATA = Path(__file__).parents[2] / "shared" / "data"


def parser(description: str | None) -> argparse.ArgumentParser:
    """Options with `--quick` and `--full`, which every benchmark must accept."""
    options = argparse.ArgumentParser(description=description)
    size = options.add_mutually_exclusive_group()
    size.add_argument("--quick", action="store_true", help="small sizes, to see that it runs")
    size.add_argument("--full", action="store_true", help="every size, however long it takes")
    return options


def corpora() -> Path:
    """The folder of public songs and hums, beside the checkout."""
    if not DATA.is_dir():
        sys.exit(f"this benchmark needs the corpora in {DATA}")
    return DATA


def hum_files(corpus: str) -> list[Example]:
    """The path, song and singer of each hum of "mir" or "ioacas", or clip of "karaoke"."""
    table = "mixes/sung.csv" if corpus == "karaoke" else f"hums/{corpus}.csv"
    return read_examples(corpora() / table)


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder, which is deleted afterwards."""
    with tempfile.TemporaryDirectory(prefix="gemdb-bench-") as folder:
        yield Path(folder)


def timed(call: Callable[..., T], *args: Any, **options: Any) -> tuple[float, T]:
    """The seconds that a call takes, and its result."""
    start = time.perf_counter()
    result = call(*args, **options)
    return time.perf_counter() - start, result


def cpu_timed(call: Callable[..., T], *args: Any, **options: Any) -> tuple[float, T]:
    """The same in CPU time, for work on one thread. Other programs disturb this less."""
    start = time.process_time()
    result = call(*args, **options)
    return time.process_time() - start, result


def heading(*columns: str) -> None:
    """Start a Markdown table."""
    print()
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells: Any) -> None:
    """Print a row of a Markdown table at once, with floats to three figures."""
    print("| " + " | ".join(_shown(cells)) + " |", flush=True)


def _shown(cells: Iterable[Any]) -> Iterator[str]:
    for cell in cells:
        if isinstance(cell, float) and abs(cell) < 100:
            yield f"{cell:#.3g}"
        else:
            yield f"{cell:,.0f}" if isinstance(cell, int | float) else str(cell)

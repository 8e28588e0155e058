"""The commands that test and tune a pipeline: `evaluate`, `analyze`, `train` and `measures`."""

from pathlib import Path
from typing import Annotated, Any

import typer

import gemdb
from gemdb.cli import output
from gemdb.cli.opening import AsJson, DatabasePath, PipelineName, open_songs
from gemdb.common.display import count
from gemdb.errors import require

_CHART_ROWS, _CHART_WIDTH = 20, 28  # Two bars and their labels fit in 80 columns.

commands = typer.Typer()

Hums = Annotated[
    Path,
    typer.Argument(
        metavar="HUMS.csv",
        help="A table with the columns query, song and singer, or the page's hums.zip.",
    ),
]
Threads = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Hums at a time. [default: one a core]")
]


@commands.command()
def evaluate(
    path: DatabasePath,
    hums: Hums,
    pipeline: PipelineName = "default",
    folds: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="Retrain the pipeline, and test it on N folds."),
    ] = None,
    grid: Annotated[
        int | None,
        typer.Option(min=2, metavar="N", help="The same, on N singer groups by N song groups."),
    ] = None,
    bootstrap: Annotated[
        bool, typer.Option("--bootstrap", help="Show how accuracy falls as the catalogue grows.")
    ] = False,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Measure how often, and how fast, the right song is found."""
    if bool(folds) + bool(grid) + bootstrap > 1:
        raise typer.BadParameter("give one of --folds, --grid and --bootstrap at a time")
    result: gemdb.Evaluation | list[gemdb.Scale]
    with open_songs(path) as database, output.progress("Searching") as report:
        options: dict[str, Any] = {"pipeline": pipeline, "threads": threads, "progress": report}
        if bootstrap:
            result = gemdb.bootstrap(database, hums, **options)
        elif folds:
            result = gemdb.cross_validate(database, hums, folds=folds, **options)
        elif grid:
            result = gemdb.cross_validate(database, hums, grid=grid, **options)
        else:
            result = gemdb.evaluate(database, hums, **options)
    if isinstance(result, list):
        _show_scales(result, as_json)
    elif as_json:
        output.json_line(result.to_json())
    else:
        _show_evaluation(result)


@commands.command()
def analyze(
    path: DatabasePath,
    hums: Hums,
    measure: Annotated[str, typer.Argument(metavar="MEASURE", help="Such as no_len_ratio.")],
    pipeline: PipelineName = "default",
    loss: Annotated[
        float, typer.Option(metavar="SHARE", help="Of right answers, that the filter may lose.")
    ] = 0.01,
    chart: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save the chart as PNG, SVG or PDF.")
    ] = None,
    threads: Threads = None,
    as_json: AsJson = False,
) -> None:
    """Chart a measure, and suggest a filter on it."""
    if chart is not None:
        require("matplotlib", extra="lab")
        _check_folder(chart)
        if chart.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise gemdb.InputError("a chart must end in .png, .svg or .pdf", chart)
    with open_songs(path) as database, output.progress("Measuring") as report:
        analysis = gemdb.analyze(
            database, hums, measure, pipeline=pipeline, loss=loss, threads=threads, progress=report
        )
    if as_json:
        output.json_line(analysis.to_json())
    else:
        _show_analysis(analysis)
    if chart is not None:
        analysis.plot(chart)
        output.note(f"Wrote {chart}")


@commands.command()
def train(
    path: DatabasePath,
    hums: Hums,
    file: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The pipeline file to write.")
    ] = Path("pipeline.txt"),
    pipeline: Annotated[
        str, typer.Option(metavar="NAME", help="The preset or file to start from.")
    ] = "default",
    measure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Add a measure to the score.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace FILE if it exists.")] = False,
    threads: Threads = None,
) -> None:
    """Fit a pipeline's filters and score to labelled hums."""
    _check_folder(file)
    if file.exists() and not force:
        raise gemdb.InputError(f"{file} exists; name another with -o, or replace it with --force")
    with open_songs(path) as database, output.progress("Measuring") as report:
        trained = gemdb.train(
            database,
            hums,
            pipeline=pipeline,
            measures=measure or (),
            threads=threads,
            progress=report,
        )
    trained.save(file)
    output.say(
        f"Wrote {file}, with {count(len(trained.filters), 'filter')} and "
        f"{count(len(trained.measures), 'measure')}. Use it with --pipeline."
    )
    output.note("It has seen these hums. For a fair test, use gemdb evaluate --folds 10.")


@commands.command()
def measures() -> None:
    """List the names that a pipeline file can use."""
    output.say("A measure is a series, any transforms and a comparison: no_stddev_ratio.")
    output.say("_rev exchanges query and candidate, and _abs drops the sign.")
    for heading, names in gemdb.pipeline_names().items():
        output.say("")
        output.table((heading, ""), names.items())


def _check_folder(file: Path) -> None:
    """Refuse a path that cannot be written now, rather than after minutes of work."""
    if file.is_dir() or not file.parent.is_dir():
        raise gemdb.InputError("name a file in a folder that exists", file)


def _show_evaluation(evaluation: "gemdb.Evaluation") -> None:
    report = evaluation.to_json()
    figures = {"hums": f"{report['queries']:,}", "MRR": f"{report['mrr']:.3f}"}
    figures |= {f"top {k}": f"{report[f'top{k}']:.3f}" for k in (1, 5, 10)}
    for name, key in (("median reading", "reading_seconds"), ("median search", "seconds")):
        if report[key] is not None:
            figures[name] = f"{1000 * report[key]:,.1f} ms"
    output.table(list(figures), [list(figures.values())], right=figures)
    if folds := report.get("folds"):
        columns = ("fold", "hums", "training MRR", "test MRR")
        rows = [
            (number, fold["queries"], f"{fold['train_mrr']:.3f}", f"{fold['test_mrr']:.3f}")
            for number, fold in enumerate(folds, 1)
        ]
        output.say("")
        output.table(columns, rows, right=columns)
    if report["losses"]:
        losses = [(at, n, f"{n / report['queries']:.1%}") for at, n in report["losses"].items()]
        output.say("")
        output.table(("right answers lost", "hums", "share"), losses, right={"hums", "share"})
    for result in evaluation.results:
        if result.error:
            output.note(f"{result.example.query}: {result.reason}")


def _show_scales(scales: "list[gemdb.Scale]", as_json: bool) -> None:
    if as_json:
        output.json_line({"sizes": [scale._asdict() for scale in scales]})
        return
    columns = ("songs", "MRR", "top 1", "top 10")
    rows = [
        (
            f"{scale.size:,}",
            f"{scale.mrr:.3f} ± {scale.mrr_deviation:.3f}",
            f"{scale.top1:.3f} ± {scale.top1_deviation:.3f}",
            f"{scale.top10:.3f} ± {scale.top10_deviation:.3f}",
        )
        for scale in scales
    ]
    output.table(columns, rows, right=columns)


def _show_analysis(analysis: "gemdb.Analysis") -> None:
    edges, right, wrong = analysis.histogram(_CHART_ROWS)
    scale = _CHART_WIDTH / max(right.max(), wrong.max())
    rows = [
        (f"{middle:.4g}", *("#" * round(share * scale) or "." * bool(share) for share in shares))
        for middle, *shares in zip((edges[:-1] + edges[1:]) / 2, right, wrong, strict=True)
    ]
    output.say(f"{analysis.measure}: {analysis.to_json()['description']}\n", style="bold")
    columns = ("value", f"right ({len(analysis.right):,})", f"wrong ({len(analysis.wrong):,})")
    output.table(columns, rows, right={"value"})
    output.say(f"\nSuggested filter: {analysis.line}", style="bold")
    output.say(
        f"It keeps {analysis.kept:.1%} of the right candidates, and turns away "
        f"{analysis.pruned:.1%} of the wrong ones."
    )

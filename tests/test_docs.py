"""The docs hold: their examples run, their links lead somewhere, and no name is left out."""

import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gemdb

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
SOURCES = sorted(ROOT.glob("gemdb/**/*.py"))
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def each(name, paths, holding=""):
    chosen = [path for path in paths if holding in path.read_text()]
    return pytest.mark.parametrize(name, chosen, ids=lambda path: str(path.relative_to(ROOT)))


def run(program, folder):
    """In a process of its own, since an example may register measures or start workers."""
    (folder / "example.py").write_text(program)
    command = [sys.executable, "example.py"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def examples(text):
    """A page's Python alone, on the lines where the page has it."""
    program = ""
    for block in FENCED.finditer(text):
        if block[1] == "python":
            program += "\n" * (text.count("\n", 0, block.start(2)) - program.count("\n")) + block[2]
    return program


def prose(page):
    return FENCED.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the repository, as a path and an anchor."""
    for link in re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page))):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor


@each("page", PAGES, holding="```python")
def test_a_pages_examples_run_from_top_to_bottom(page, tmp_path):
    program = examples(page.read_text())
    assert program
    run(program, tmp_path)


@each("source", SOURCES, holding=">>> ")
def test_docstring_examples_give_what_they_show(source, tmp_path):
    module = ".".join(source.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    run(
        f"import doctest, {module} as module\n"
        "failed, tried = doctest.testmod(module)\n"
        "assert tried and not failed\n",
        tmp_path,
    )


@each("page", PAGES)
def test_links_lead_somewhere(page):
    broken = [
        f"{path}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken


def test_every_page_and_picture_is_linked_from_another_page():
    linked = {path for page in PAGES for path, _ in links(page) if path != page}
    assert not {path for path in ROOT.glob("docs/**/*.*") if path not in linked}


@each("page", PAGES, holding="python -m ")
def test_the_scripts_that_are_named_exist(page):
    named = re.findall(r"python -m (bench|tools)[. ]([a-z_]+)", page.read_text())
    scripts = {path.relative_to(ROOT).with_suffix("").parts for path in ROOT.glob("[bt]*/*.py")}
    scripts |= {path.relative_to(ROOT).parts[:2] for path in ROOT.glob("tools/*/__main__.py")}
    assert not set(named) - scripts


def test_the_api_page_has_every_public_name_and_method():
    classes = gemdb.Database, gemdb.SeriesDatabase, gemdb.Recordings
    methods = [name for kind in classes for name, _ in inspect.getmembers(kind) if name[0] != "_"]
    names = {*gemdb.__all__, *gemdb.starter.__all__, *gemdb.cluster.__all__, *methods}
    code = " ".join(re.findall(r"`([^`]*)`", prose(ROOT / "docs" / "api.md")))
    assert not names - set(re.findall(r"\w+", code))

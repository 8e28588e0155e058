import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import typer

import gemdb
from gemdb.cli.app import app
from gemdb.errors import require

COMMANDS = typer.main.get_command(app).commands


def python(*arguments, **environment):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=True,
    )


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_and_option_is_in_the_docs(name):
    page = (Path(__file__).parents[2] / "docs" / "commands.md").read_text("utf-8")
    assert re.search(rf"^#+ `gemdb {name}\b", page, re.MULTILINE)
    options = [option.opts for option in COMMANDS[name].params if option.opts[0].startswith("-")]
    assert [names for names in options if not any(each in page for each in names)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(cli, name):
    assert f"Usage: gemdb {name}" in cli(name, "--help").out


def test_no_summary_of_a_command_is_cut_short(cli):
    assert "..." not in cli("--help").out.partition("Commands:")[2]


def test_version(cli):
    assert cli("--version") == (0, f"gemdb {gemdb.__version__}\n", "")


def test_completion():
    words = {"_GEMDB_COMPLETE": "complete_bash", "COMP_WORDS": "gemdb sea", "COMP_CWORD": "1"}
    assert python("-m", "gemdb", **words).stdout.split() == ["search"]


def test_help_and_list_load_no_heavy_library(starter_path):
    for arguments in (["--help"], ["search", "--help"], ["list", starter_path]):
        imports = python("-X", "importtime", "-m", "gemdb", *arguments).stderr
        assert "typer" in imports
        assert not re.search(r"\| +(numba|onnxruntime|av)$", imports, re.MULTILINE)


def test_compiling_is_announced_once():
    code = """
import numba
from gemdb.cli.opening import announce_compiling
announce_compiling("series")
numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
"""
    assert python("-c", code).stderr.count("Compiling") == 1


def test_a_second_process_shares_the_compiling_and_ends_with_the_command():
    code = """
import atexit, numba, subprocess
from gemdb.cli import opening
started, start = [], subprocess.Popen
subprocess.Popen = lambda *given, **named: started.append(start(*given, **named)) or started[-1]
atexit.register(lambda: print([(each.args[-1], each.returncode is None) for each in started]))
opening.cores = lambda: 2
opening.announce_compiling("songs")
numba.njit(lambda: 1)(), numba.njit(lambda: 2)()
"""
    assert "[('gemdb.songs.search.rehearsal', False)]" in python("-c", code).stdout


@pytest.mark.parametrize(
    "arguments",
    [
        ["search", "C D E F G A B"],
        ["list"],
        ["remove", "ode"],
        ["export", "out"],
        ["check", "--repair"],
        ["compact"],
        ["backup", "copy.gem"],
    ],
)
def test_a_mistyped_database_is_not_made(cli, arguments):
    run = cli(arguments[0], "sogns.gem", *arguments[1:])
    assert (run.code, run.out) == (3, "")
    assert "sogns.gem" in run.err
    assert not os.listdir()


def test_exit_codes_for_usage_extras_and_interrupts(cli, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    assert cli("serach").code == 2
    monkeypatch.setattr(gemdb, "open", lambda *_, **__: require("absent", extra="web"))
    assert cli("demo").code == 4
    monkeypatch.setattr(gemdb, "open", interrupted)
    assert cli("demo").code == 130


def test_a_pipe_gets_any_title_as_utf8(tmp_path):
    title = "Песня 歌"
    with gemdb.open(tmp_path / "база.gem") as db:
        db.add(gemdb.Song("song", gemdb.Melody([60, 62, 64, 65], [0.5] * 4), title))
    command = [sys.executable, "-m", "gemdb", "list", tmp_path / "база.gem"]
    assert title.encode() in subprocess.check_output(command)

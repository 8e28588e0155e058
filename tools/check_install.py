"""Install gemdb in a new environment outside the checkout, and use it as a newcomer would.

python -m tools.check_install                       # a wheel of this checkout, with no extra
python -m tools.check_install --extra web           # the same, with one extra
python -m tools.check_install git+file:///a/clone   # or any other URL that pip takes

It needs only the standard library, and tries the Python that runs it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import urllib.request
import venv
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
PROGRAMS = "Scripts" if sys.platform == "win32" else "bin"
MISSING_EXTRA = 4  # The command's exit code.
TUNE = "X:1\nT:Hot Cross Buns\nL:1/4\nK:G\n|:BAG2:| G/G/G/G/ A/A/A/A/|BAG2|]\n"
# A command that needs each extra.
USES = {
    "lab": ("inspect", "songs.gem", "--html", "report.html"),
    "web": ("serve", "songs.gem", "--port", "0"),
    "cluster": ("shard", "sharded", "--from", "songs.gem", "--shards", "2"),
    "parquet": ("add-series", "series.gem", "a.parquet", "--radius", "1", "--normalize", "z"),
}
PARQUET = """
import pyarrow, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.table({"volts": [0.5, 2.5, 1.5]}), "a.parquet")
"""
HUM = """
import wave, gemdb
with gemdb.open("songs.gem") as db:
    db.add(gemdb.starter.songs())
hum = gemdb.starter.hum("greensleeves")
with wave.open("hum.wav", "wb") as file:
    file.setparams((1, 2, hum.rate, 0, "NONE", ""))
    file.writeframes((hum.samples.clip(-1, 1) * 32767).astype("<i2").tobytes())
"""


def expect(holds: object, otherwise: str) -> None:
    if not holds:
        sys.exit(f"check_install: {otherwise}")


def run(folder: Path, program: str, *arguments: str, code: int = 0) -> str:
    """What a program of the new environment prints or, if it is meant to fail, its message."""
    command = [folder / "env" / PROGRAMS / program, *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=600)
    said = done.stdout + done.stderr
    expect(done.returncode == code, f"{program} {arguments} exited with {done.returncode}:\n{said}")
    return done.stderr if code else done.stdout


def build_wheel(folder: Path) -> Path:
    run(folder, "pip", "wheel", "--no-deps", str(ROOT))
    [wheel] = folder.glob("*.whl")
    files = (path for path in (ROOT / "gemdb").rglob("*") if "__pycache__" not in path.parts)
    wanted = {path.relative_to(ROOT).as_posix() for path in files if path.is_file()}
    with zipfile.ZipFile(wheel) as archive:
        missing = wanted - set(archive.namelist())
    expect(not missing, f"the wheel lacks {sorted(missing)}")
    return wheel


def check_core(folder: Path) -> None:
    expect(run(folder, "gemdb", "--version").startswith("gemdb "), "--version gave no version")
    expect("Ode to Joy" in run(folder, "gemdb", "demo"), "the demo did not find its tune")
    run(folder, "python", "-c", HUM)
    (folder / "buns.abc").write_text(TUNE)
    run(folder, "gemdb", "add", "songs.gem", "buns.abc")
    expect("buns" in run(folder, "gemdb", "list", "songs.gem"), "the added tune is not listed")
    found = json.loads(run(folder, "gemdb", "search", "songs.gem", "hum.wav", "--json"))
    expect(found["matches"][0]["id"] == "greensleeves", f"the hum found {found['matches'][0]}")


def check_page(folder: Path) -> None:
    command = [folder / "env" / PROGRAMS / "gemdb", *USES["web"]]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = next((line.split()[1] for line in server.stdout if "http://" in line), "")
            expect(address, "the server did not start")
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address) as page:
                expect(b"<html" in page.read(), "the server sent no page")
        finally:
            server.terminate()


def check_extras(folder: Path, installed: str | None) -> None:
    """Use the extra that is `installed`. Each of the others must say how to get it."""
    if installed == "parquet":
        run(folder, "python", "-c", PARQUET)
    else:
        (folder / "a.parquet").write_bytes(b"PAR1")  # Enough to show the format.
    for extra, use in USES.items():
        if extra != installed:
            message = run(folder, "gemdb", *use, code=MISSING_EXTRA)
            expect(f'pip install ".[{extra}]"' in message, f"no way to get {extra}: {message}")
        elif extra == "web":
            check_page(folder)
        else:
            run(folder, "gemdb", *use)


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    options.add_argument("url", nargs="?", help="what to install; by default, a new wheel")
    options.add_argument("--extra", choices=USES, help="install this extra too, and use it")
    args = options.parse_args()
    with tempfile.TemporaryDirectory(prefix="gemdb-install-") as name:
        folder = Path(name)
        venv.create(folder / "env", with_pip=True)
        url = args.url or build_wheel(folder).as_uri()
        run(folder, "pip", "install", "--no-compile", f"gemdb-qbh[{args.extra or ''}] @ {url}")
        check_core(folder)
        check_extras(folder, args.extra)
    print(f"{url.rpartition('/')[2]} works on Python {sys.version.split()[0]}")


if __name__ == "__main__":
    main()

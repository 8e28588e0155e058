import os
import subprocess
import sys

import numba

from gemdb.dtw.jit import helper

CALLER = """
from gemdb.dtw.jit import kernel
from package.callee import OFFSET, inner

@kernel
def outer():
    return inner() + OFFSET
"""
CALLEE = """
from gemdb.dtw.jit import helper

OFFSET = 10

@helper
def inner():
    return {}
"""
PROGRAM = "from package.caller import outer; print(outer(), len(outer.stats.cache_hits))"


def run(folder, value, **environment):
    (folder / "package").mkdir(exist_ok=True)
    (folder / "package" / "caller.py").write_text(CALLER)
    (folder / "package" / "callee.py").write_text(CALLEE.format(value))
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.check_output(command, cwd=folder, env=os.environ | environment).split()


def test_the_cache_is_used_until_a_callee_changes(tmp_path):
    assert run(tmp_path, 1) == [b"11", b"0"]
    assert run(tmp_path, 1) == [b"11", b"1"]
    assert run(tmp_path, 2) == [b"12", b"0"]


def test_kernels_run_with_nowhere_to_cache_them(tmp_path):
    blocked = tmp_path / "package" / "__pycache__"
    blocked.parent.mkdir()
    blocked.write_text("a file, so that no folder can be made here")
    homes = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(blocked))
    assert run(tmp_path, 1, **homes) == [b"11", b"0"]


def test_a_cache_that_names_a_moved_class_is_replaced(tmp_path):
    (tmp_path / "first.py").write_text(
        "from gemdb.dtw.jit import kernel\n@kernel\ndef first(pair): return pair.a"
    )
    pair = "from typing import NamedTuple\nclass Pair(NamedTuple):\n    a: int\n    b: int"
    for home, cache_hits in ("old", b"0"), ("new", b"0"), ("new", b"1"):
        (tmp_path / f"{home}.py").write_text(pair)
        program = (
            f"from {home} import Pair; from first import first;"
            "print(first(Pair(7, 8)), len(first.stats.cache_hits))"
        )
        output = subprocess.check_output([sys.executable, "-B", "-c", program], cwd=tmp_path)
        assert output.split() == [b"7", cache_hits]
        (tmp_path / f"{home}.py").unlink()


def test_kernels_run_on_a_numba_without_the_private_methods_that_are_overridden(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("""
import inspect, textwrap
from numba.core import codegen

library = codegen.CPUCodeLibrary
callers = {"_optimize_final_module": "finalize", "_optimize_functions": "add_llvm_module"}
for old, caller in callers.items():
    source = textwrap.dedent(inspect.getsource(getattr(library, caller)))
    exec(source.replace(old, "new" + old), vars(codegen))
    setattr(library, caller, getattr(codegen, caller))
    setattr(library, "new" + old, getattr(library, old))
    delattr(library, old)
print("renamed")
""")
    path = os.pathsep.join([str(tmp_path), *sys.path])
    assert run(tmp_path, 1, PYTHONPATH=path) == [b"renamed", b"11", b"0"]


def test_a_helper_is_compiled_once_whatever_constants_it_is_given():
    @helper
    def double(number):
        return 2 * number

    assert numba.njit(lambda number: double(1) + double(2) + double(number))(3) == 12
    assert len(double.signatures) == 1

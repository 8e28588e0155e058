import subprocess
import sys

# Prints how many signatures each kernel has after a rehearsal, and then after a real search.
PROGRAM = """
import sys
import gemdb
from gemdb.matching import comparisons
from gemdb.matching.verifier import align, network, outline, rough
from gemdb.songs.search.rehearsal import rehearse

kernels = align._align, rough._align, outline._paa, network._apply, comparisons._edits
rehearse()
print([len(kernel.signatures) for kernel in kernels])
with gemdb.open(sys.argv[1]) as db:
    db.add(gemdb.starter.songs())
    db.search(gemdb.starter.hum())
print([len(kernel.signatures) for kernel in kernels])
"""


def test_a_rehearsal_compiles_the_verifier_for_the_types_that_a_search_uses(tmp_path):
    output = subprocess.check_output([sys.executable, "-c", PROGRAM, tmp_path / "db"], text=True)
    assert output.splitlines() == ["[1, 1, 1, 1, 1]"] * 2

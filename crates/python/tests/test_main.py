"""`python -m hwtally`."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, sys
def spin():
    return sum(range(100_000))
print(os.getpid(), __name__, *sys.argv[1:], spin())
sys.exit(3)
"""


@pytest.mark.parametrize("words", [["app.py"], ["-m", "app"]])
def test_a_program_runs_as_usual_and_its_functions_are_named(program, tmp_path, words):
    (tmp_path / "app.py").write_text(SCRIPT)
    counted = [
        "hwtally",
        "stat",
        "--only",
        "spin",
        "-e",
        "instructions",
        "-x,",
        "--source=emulated",
    ]
    command = [*counted, sys.executable, "-m", "hwtally", *words, "-m", "x"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    pid, *printed = done.stdout.split()
    os.remove(f"/tmp/perf-{pid}.map")
    assert (done.returncode, printed) == (3, ["__main__", "-m", "x", "4999950000"]), done.stderr
    assert int(done.stderr.split(",")[0]) > 1_000_000


@pytest.mark.parametrize(("words", "error"), [([], "usage:"), (["none.py"], "no script `none.py`")])
def test_a_mistake_is_explained(words, error):
    done = subprocess.run([sys.executable, "-m", "hwtally", *words], capture_output=True, text=True)
    assert done.returncode == 2 and error in done.stderr

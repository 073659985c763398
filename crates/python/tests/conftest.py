"""Work whose counts are known, and fresh interpreters."""

import mmap
import os
import platform
import subprocess
import sys

import pytest

import hwtally

ENVIRONMENT = dict(os.environ)
# The regions of the tests themselves are of no interest at the end.
os.environ["HWTALLY_OUTPUT"] = os.devnull


@pytest.fixture
def touch_pages():
    def touch(count):
        with mmap.mmap(-1, count * mmap.PAGESIZE) as memory:
            memory.madvise(mmap.MADV_NOHUGEPAGE)
            for offset in range(0, len(memory), mmap.PAGESIZE):
                memory[offset] = 1

    return touch


@pytest.fixture
def engine():
    if (sys.platform, platform.machine()) != ("linux", "x86_64"):
        pytest.skip("the counting engine needs x86-64 Linux")


@pytest.fixture
def program(engine, monkeypatch):
    """Puts the program hwtally on PATH."""
    if "HWTALLY_PROGRAM" not in os.environ:
        pytest.skip("HWTALLY_PROGRAM does not name the program")
    monkeypatch.setenv("PATH", os.path.dirname(os.environ["HWTALLY_PROGRAM"]), prepend=os.pathsep)


@pytest.fixture
def python(tmp_path):
    """Runs a script in a new process, since a process has one set of regions for life."""

    def run(script, **environment):
        command = [sys.executable, "-W", "error", "-c", script]
        options = {"cwd": tmp_path, "env": ENVIRONMENT | environment, "timeout": 300}
        done = subprocess.run(command, capture_output=True, text=True, **options)
        assert done.returncode == 0, done.stderr
        return done

    return run


@pytest.fixture
def regions(request):
    """Opens a region for this test, and gives a function that looks up those within it."""
    name = request.node.name
    hwtally.regions.begin(name)

    def within():
        hwtally.regions.end(name)
        return hwtally.regions.snapshot().regions[name].children

    return within

"""Starts pytest again, so that its counts are the same each time.

The seed of Python's hashes and the addresses of its objects both change a count, and both are
settled before a plugin can run.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from .._native import Suite, fix_layout, repeatable_defaults

# It is set once pytest has been started again, and says whether the addresses are fixed.
_RESTARTED = "HWTALLY_LAYOUT"


def restart(config: pytest.Config, folder: str, events: list[str], stacks: bool) -> None:
    """Returns only if that has been done, or if pytest is just a part of the program."""
    if not _is_the_program(config):
        if stacks:
            raise pytest.UsageError(
                "--hwtally-stacks cannot restart a program that calls pytest.main; "
                "run that under `hwtally suite --stacks -o FOLDER --`"
            )
        return
    command = [sys.executable, *sys.orig_argv[1:]]
    if stacks:
        launcher = shutil.which("hwtally")
        if launcher is None:
            raise pytest.UsageError(
                "--hwtally-stacks needs the program hwtally; install it, and put it on PATH"
            )
        flags = [f"--output={folder}", "--stacks", *(f"--event={each}" for each in events)]
        os.execv(launcher, [launcher, "suite", *flags, "--", *command])
    if _RESTARTED not in os.environ and os.name == "posix":
        layout = {_RESTARTED: "fixed" if fix_layout() else "random"}
        os.execve(sys.executable, command, {**repeatable_defaults(), **os.environ, **layout})


def _is_the_program(config: pytest.Config) -> bool:
    program = Path(sys.argv[0])
    name = program.parent.name if program.name == "__main__.py" else program.name
    return name in ("pytest", "py.test") and list(config.invocation_params.args) == sys.argv[1:]


def problems(suite: Suite) -> list[str]:
    """Why the counts may vary from run to run."""
    layout = "fixed" if suite.has_launcher else os.environ.get(_RESTARTED)
    if layout is None:
        return ["hashes and addresses were random, so the counts vary; start pytest itself"]
    if layout != "fixed":
        return ["addresses were random, so the counts vary; have the sandbox allow personality(2)"]
    return []

"""Runs a program so that `hwtally profile` sees its functions, as `-X perf` does from Python 3.12.

usage: python -m hwtally SCRIPT [ARGUMENT...]
       python -m hwtally -m MODULE [ARGUMENT...]
"""

import os
import runpy
import sys

from ._naming import start_naming


def main() -> None:
    is_module = sys.argv[1:2] == ["-m"]
    del sys.argv[: 1 + is_module]
    if not sys.argv or sys.argv[0].startswith("-"):
        print(__doc__, end="", file=sys.stderr)
        sys.exit(2)
    if not is_module and not os.path.exists(sys.argv[0]):
        print(f"error: there is no script `{sys.argv[0]}`", file=sys.stderr)
        sys.exit(2)
    start_naming()
    if is_module:
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    else:
        sys.path[0] = os.path.dirname(os.path.realpath(sys.argv[0]))
        runpy.run_path(os.path.abspath(sys.argv[0]), run_name="__main__")


if __name__ == "__main__":
    main()

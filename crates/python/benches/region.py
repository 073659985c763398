"""What a region costs in Python. Run it where the package is installed.

A region of wall-time is timed whole, with its two reads of the clock, so its rows are upper bounds
on the cost beyond the reads. The other rows show what the reads of other sources add.
"""

import os
import statistics
import subprocess
import sys
import time
import timeit

import hwtally

CALLS = 2000
TURNS = 101
# A use of a region, and the same without it.
FORMS = {
    '`with region("name")`': ("with region('name'): pass", "pass"),
    "A decorated function": ("decorated(1)", "plain(1)"),
    "`with`, inside another region": ("with region('name'): pass", "pass"),
}


def plain(argument: int) -> int:
    return argument


def nanoseconds(form: str) -> float:
    names = {"region": hwtally.region, "plain": plain, "decorated": hwtally.region(plain)}
    use, bare = (timeit.Timer(code, globals=names, timer=time.thread_time) for code in FORMS[form])
    if "inside" in form:
        hwtally.regions.begin("outer")
    turns = [use.timeit(CALLS) - bare.timeit(CALLS) for _ in range(TURNS)]
    return statistics.median(turns) / CALLS * 1e9


def row(form: str, events: str, target: int | None = None) -> None:
    # A process has one set of events for life.
    settings = {"HWTALLY_EVENTS": events, "HWTALLY_OUTPUT": os.devnull}
    cost = float(
        subprocess.check_output([sys.executable, __file__, form], env=os.environ | settings)
    )
    verdict = f"{target:,} ns, {'met' if cost <= target else 'missed'}" if target else ""
    print(f"| {form} | {events} | {cost:,.0f} ns | {verdict} |")


def main() -> None:
    block, decorated, nested = FORMS
    print("| Region | Events | With its reads | Target |\n|---|---|---|---|")
    row(block, "wall-time", target=1000)
    row(decorated, "wall-time", target=1000)
    row(block, "page-faults")
    row(block, "instructions")
    row(nested, "instructions")


if __name__ == "__main__":
    print(nanoseconds(sys.argv[1])) if sys.argv[1:] else main()

"""Compares two files in Callgrind's format, function by function.

usage: callgraphs.py OURS THEIRS OBJECT PERCENT

Each function of OBJECT that has a thousandth of either total must have the same calls in both, and
the same inclusive count within PERCENT. It is not quite the same, as Valgrind shows the C library
another processor, and Callgrind counts each round of a `rep`.
"""

import re
import sys
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path


@dataclass
class Graph:
    inclusive: Counter[str] = field(default_factory=Counter)
    calls: Counter[str] = field(default_factory=Counter)
    total: int = 0


def split(name: str) -> tuple[str, str]:
    """The function, without the suffix of a part or a copy, and its level of recursion past 1."""
    function, _, level = re.sub(r"\.(isra|part|constprop)\.\d+", "", name).partition(
        "'"
    )
    return function, level


def read(path: str, wanted_object: str) -> Graph:
    graph = Graph()
    names: dict[tuple[str, str], str] = {}
    now: dict[str, str] = {}
    calls = None
    for line in Path(path).read_text().splitlines():
        if named := re.fullmatch(r"(c?(ob|fn))=(\(\d+\)) ?(.*)", line):
            key, kind, number, name = named.groups()
            now[key] = names.setdefault((kind, number), name)
        elif line.startswith("calls="):
            calls = int(line.removeprefix("calls=").split()[0])
        elif line.startswith("summary:"):
            graph.total = int(line.split()[1])
        elif calls is not None:
            function, level = split(now["cfn"])
            is_call = ".part." not in now["cfn"] or split(now["fn"])[0] != function
            if Path(now.pop("cob", now["ob"])).name == wanted_object and is_call:
                graph.calls[function] += calls
                graph.inclusive[function] += 0 if level else int(line.split()[1])
            calls = None
    return graph


def main(our_file: str, their_file: str, wanted_object: str, percent: str) -> bool:
    ours, theirs = read(our_file, wanted_object), read(their_file, wanted_object)
    costly = {
        function
        for graph in (ours, theirs)
        for function, count in graph.inclusive.items()
        # Callgrind renames what lies below `main`, and gives the stubs to their callers.
        if count > graph.total / 1000 and not function.startswith(("_start", "("))
    }
    equal = wrong = 0
    for function in sorted(costly):
        counts = ours.inclusive[function], theirs.inclusive[function]
        calls = ours.calls[function], theirs.calls[function]
        equal += counts[0] == counts[1]
        if calls[0] != calls[1] or abs(counts[0] - counts[1]) > float(
            percent
        ) / 100 * max(counts):
            wrong += 1
            print(
                f"{function}: {counts[0]} in {calls[0]} calls; by Callgrind {counts[1]} in {calls[1]}"
            )
    print(
        f"{wanted_object}: of {len(costly)} functions, {equal} are equal and {wrong} disagree"
    )
    return len(costly) >= 5 and wrong == 0


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)

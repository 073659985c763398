"""Holds a sampled profile against perf's samples of the same run.

usage: perf script -F ip,sym | shares.py PROFILE
"""

import json
import math
import sys
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

NOTABLE = 0.02
"""Functions with less of perf's samples are not compared."""
DEVIATIONS = 4
FEWEST = 6

Shares = dict[tuple[str, str], float]


def shares(stacks: Iterable[tuple[list[str], int]]) -> tuple[Shares, int]:
    """Each function's own and inclusive share, from stacks that have the innermost first."""
    sums: Counter[tuple[str, str]] = Counter()
    total = 0
    for names, samples in stacks:
        total += samples
        sums["own", names[0]] += samples
        for name in set(names):
            sums["inclusive", name] += samples
    return {key: samples / total for key, samples in sums.items()}, total


def ours(path: Path) -> Iterable[tuple[list[str], int]]:
    profile = json.loads(path.read_text())["profile"]
    for stack, samples in zip(
        profile["rows"]["stack"],
        profile["events"][0]["sampling"]["samples"],
        strict=True,
    ):
        names = []
        while stack is not None:
            function, _, _, is_inlined = profile["frames"][
                profile["stacks"]["frame"][stack]
            ]
            if not is_inlined:
                names.append(profile["strings"][profile["functions"][function][0]])
            stack = profile["stacks"]["parent"][stack]
        yield names, samples


def theirs(script: str) -> Iterable[tuple[list[str], int]]:
    for sample in script.split("\n\n"):
        if names := [
            line.split()[1].split(".")[0]
            for line in sample.splitlines()
            if line.strip()
        ]:
            yield names, 1


def main() -> None:
    (own, own_total), (peer, peer_total) = (
        shares(ours(Path(sys.argv[1]))),
        shares(theirs(sys.stdin.read())),
    )
    # The two choose differently among the C library's names for one function.
    notable = {
        key: share
        for key, share in peer.items()
        if share > NOTABLE and not key[1].startswith(("[", "__"))
    }
    compared = {key: (own[key], share) for key, share in notable.items() if key in own}
    worst = max(abs(a - b) for a, b in compared.values())
    print(
        f"{len(compared)} of {len(notable)} shares of {own_total} samples: at most {100 * worst:.1f} points from perf's"
    )
    for key, (a, b) in compared.items():
        mean = (a + b) / 2
        deviation = math.sqrt(mean * (1 - mean) * (1 / own_total + 1 / peer_total))
        assert abs(a - b) <= DEVIATIONS * deviation + 0.01, (key, a, b)
    assert len(compared) >= max(FEWEST, 0.7 * len(notable)), (
        notable.keys() - compared.keys()
    )


main()

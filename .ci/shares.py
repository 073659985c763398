"""Holds a sampled profile against perf's samples of the same run.

usage: perf script -F ip,sym,dso | shares.py PROFILE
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

Stack = tuple[list[str], str, int]
"""The functions from the innermost on, the object of that one, and the samples."""


def ours(path: Path) -> Iterable[Stack]:
    profile = json.loads(path.read_text())["profile"]
    counts = profile["events"][0]["sampling"]["samples"]
    for stack, samples in zip(profile["rows"]["stack"], counts, strict=True):
        functions = []
        while stack is not None:
            function, _, _, is_inlined = profile["frames"][
                profile["stacks"]["frame"][stack]
            ]
            if not is_inlined:
                functions.append(
                    [profile["strings"][at] for at in profile["functions"][function]]
                )
            stack = profile["stacks"]["parent"][stack]
        yield [name for name, _ in functions], functions[0][1], samples


def theirs(script: str) -> Iterable[Stack]:
    for sample in script.split("\n\n"):
        if frames := [line.split() for line in sample.splitlines() if line.strip()]:
            yield (
                [frame[1].split(".")[0] for frame in frames],
                frames[0][-1].strip("()"),
                1,
            )


def shares(stacks: list[Stack], is_inclusive: bool) -> tuple[dict[str, float], int]:
    """Each function's share, and the samples of which it is one."""
    if is_inclusive:
        # perf often cannot unwind from within the C library.
        stacks = [stack for stack in stacks if stack[1].startswith("/usr/bin/")]
    sums: Counter[str] = Counter()
    for names, _, samples in stacks:
        sums.update(dict.fromkeys(names if is_inclusive else names[:1], samples))
    total = sum(samples for _, _, samples in stacks)
    return {name: samples / total for name, samples in sums.items()}, total


def main() -> None:
    both = list(ours(Path(sys.argv[1]))), list(theirs(sys.stdin.read()))
    differences = []
    for is_inclusive in (False, True):
        (own, own_total), (peer, peer_total) = (
            shares(stacks, is_inclusive) for stacks in both
        )
        for name, share in peer.items():
            # The two choose differently among the names that the C library has for one function.
            if share > NOTABLE and not name.startswith(("[", "__")) and name in own:
                mean, difference = (own[name] + share) / 2, abs(own[name] - share)
                deviation = math.sqrt(
                    mean * (1 - mean) * (1 / own_total + 1 / peer_total)
                )
                assert difference <= DEVIATIONS * deviation + 0.01, (
                    name,
                    own[name],
                    share,
                )
                differences.append(difference)
    print(
        f"{len(differences)} shares are within {100 * max(differences):.1f} points of perf's"
    )
    assert len(differences) >= FEWEST


main()

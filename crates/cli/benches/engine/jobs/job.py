"""Counts the words and word pairs of a text: calls, strings, dictionaries, sorting and JSON."""

import json
import sys
from itertools import islice, pairwise


def tally(counts: dict[str, int], key: str) -> None:
    counts[key] = counts.get(key, 0) + 1


def main() -> None:
    counts: dict[str, int] = {}
    with open(sys.argv[1], encoding="ascii") as text:
        for line in islice(text, 120_000):
            for first, second in pairwise(line.split()):
                tally(counts, first.title())
                tally(counts, f"{first[:1]} {second[-2:]}")
    print(json.dumps(sorted(counts.items(), key=lambda item: (-item[1], item[0]))))


main()

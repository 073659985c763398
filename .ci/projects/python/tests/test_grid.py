"""Tests as they are written for pytest-benchmark."""

import json
import re

import pytest

import grid


def test_digest(benchmark):
    assert benchmark(grid.digest) > 0


def test_walk(benchmark):
    assert benchmark(grid.walk, grid.ring()) == 0


@pytest.mark.benchmark(group="words")
@pytest.mark.parametrize("size", [10, 2000])
def test_distinct(benchmark, size):
    def setup():
        return ([f"word {number}" for number in range(size)],), {}

    assert benchmark.pedantic(grid.distinct, setup=setup, rounds=20) == size


def test_json(benchmark):
    document = {
        f"key {number}": [number, str(number), {"a": None}] for number in range(200)
    }
    assert benchmark(lambda: json.loads(json.dumps(document))) == document


def test_pattern(benchmark):
    assert benchmark(re.findall, r"\w+", "a few words " * 5)[0] == "a"

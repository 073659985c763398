"""The engine counts every thread, unless it is told not to."""

import pytest

PRODUCT = """
import hwtally, numpy, os
a = numpy.ones((400, 400))
a @ a
for target in (None, None, "thread"):
    with hwtally.Counter("flops", source="emulated", target=target) as counter:
        a @ a
    print(counter.tally["flops"].value, counter.tally["flops"].status)
print(len(os.listdir("/proc/self/task")))
"""


def test_numpys_threads_are_counted(engine, python):
    pytest.importorskip("numpy")
    *lines, threads = python(PRODUCT, OPENBLAS_NUM_THREADS="2").stdout.splitlines()
    if threads == "1":
        pytest.skip("NumPy starts no thread on this machine")
    counts, statuses = zip(*map(str.split, lines), strict=True)
    first, second, own = map(int, counts)
    # The library also scales and adds each part of the result.
    assert 2 * 400**3 <= first == second < 2.05 * 400**3
    assert own < 0.75 * first and set(statuses) == {"exact"}


def test_a_pool_of_pythons_own_is_counted_and_undisturbed(engine, python):
    script = """
import hwtally, itertools, threading, time
from concurrent.futures import ThreadPoolExecutor

def add(times):
    total = 0.0
    for _ in itertools.repeat(None, times):
        total += 0.5

def nap():
    start = time.monotonic()
    print(threading.Event().wait(0.3), time.monotonic() - start >= 0.3)

counter = hwtally.Counter("flops", source="emulated")
with ThreadPoolExecutor(3) as pool:
    def flops(times):
        with counter:
            list(pool.map(add, [times] * 3))
        return counter.tally["flops"].value

    sleeper = threading.Thread(target=nap)
    sleeper.start()
    flops(1000)
    sleeper.join()
    # The interpreter's own waiting takes a few.
    print(round(flops(30_000), -3))
"""
    assert python(script).stdout.split() == ["False", "True", "90000"]

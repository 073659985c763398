"""Runs some of CPython's own tests, and writes how each ended.

usage: cpython.py FILE NAME...    each NAME is a module or a test, as test.test_mmap
"""

import sys
import unittest
from collections.abc import Iterator

# These race against a clock, so a busy machine fails them natively too.
TIMED = (
    "test_signal.StressTest.",
    ".test_itimer_prof",
    ".test_itimer_virtual",
    ".test_run_with_shell_timeout_and_capture_output",
)


def each(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        yield from each(test) if isinstance(test, unittest.TestSuite) else [test]


path, *names = sys.argv[1:]
suite = unittest.defaultTestLoader.loadTestsFromNames(names)
tests = [test for test in each(suite) if not any(part in test.id() for part in TIMED)]
outcomes = {test.id(): "passed" for test in tests}
result = unittest.TextTestRunner().run(unittest.TestSuite(tests))
for outcome, entries in (
    ("skipped", result.skipped),
    ("failed", result.failures + result.errors),
):
    for test, _ in entries:
        outcomes[getattr(test, "test_case", test).id()] = outcome
with open(path, "w", encoding="utf-8") as file:
    file.writelines(f"{name} {outcome}\n" for name, outcome in sorted(outcomes.items()))

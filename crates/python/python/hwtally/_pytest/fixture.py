"""The fixture `benchmark`, which takes the calls that pytest-benchmark's does."""

import contextlib
import gc
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar

import pytest

from .. import _native
from .._naming import start_naming
from .._native import Counted, Suite

P = ParamSpec("P")
R = TypeVar("R")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# Of the rounds of `pedantic`, only so many of the last are counted.
_MOST_ROUNDS = 10


class Stats(dict[str, Any]):
    """The seconds of the first call, by the names of pytest-benchmark's statistics."""

    def __init__(self, seconds: float) -> None:
        super().__init__(dict.fromkeys(("min", "max", "mean", "median", "total"), seconds))
        self.update(stddev=0.0, iqr=0.0, rounds=1, iterations=1, ops=1 / max(seconds, 1e-9))
        self.update(data=[seconds])

    def __getattr__(self, name: str) -> Any:
        if name != "stats" and name not in self:
            raise AttributeError(name)
        return self.get(name, self)


class Benchmark:
    """Counts one function for one test. With no suite it only calls the function."""

    def __init__(self, test: pytest.Item, suite: Suite | None) -> None:
        marker = test.get_closest_marker("benchmark")
        parameters = getattr(test, "callspec", None)
        self.name, self.fullname = test.name, test.nodeid
        self.group: str | None = marker.kwargs.get("group") if marker else None
        self.param: str | None = parameters.id if parameters else None
        self.params: dict[str, Any] | None = parameters.params if parameters else None
        self.extra_info: dict[str, Any] = {}
        self.stats: Stats | None = None
        self.enabled, self.disabled = suite is not None, suite is None
        self.counted: Counted | None = None
        self._suite, self._is_used = suite, False

    def __call__(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Counts a warm call of `function`, and gives the result of the first."""
        self._use()
        result = self._time(function, (args, kwargs))
        if self._suite is not None:
            benchmark = self._suite.benchmark(self.fullname)
            with _steady(self._suite):
                # The first tells the size of the work, and is enough where that is large.
                benchmark.start_run(1)
                benchmark.count(function, args, kwargs, 1)
                if (calls := benchmark.iterations_wanted()) > 1:
                    for run in None, calls:
                        benchmark.start_run(run)
                        benchmark.count(function, args, kwargs, calls)
                self.counted = benchmark.report()
        return result

    def pedantic(
        self,
        target: Callable[..., R],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        setup: Callable[[], Any] | None = None,
        teardown: Callable[..., Any] | None = None,
        rounds: int = 1,
        warmup_rounds: int = 0,
        iterations: int = 1,
    ) -> R:
        """Calls `target` as often as it is told. The first of several rounds only warms up."""
        self._use()
        for name, number, least in [
            ("rounds", rounds, 1),
            ("warmup_rounds", warmup_rounds, 0),
            ("iterations", iterations, 1),
        ]:
            if not isinstance(number, int) or number < least:
                raise ValueError(f"`{name}` must be a whole number from {least} up")
        if setup is not None and iterations > 1:
            raise ValueError("`setup` runs once a round, so `iterations` must be 1")

        @contextlib.contextmanager
        def one_round() -> Iterator[Arguments]:
            given = setup() if setup is not None else None
            if given and (args or kwargs):
                raise TypeError("`setup` gives the arguments, so drop `args` and `kwargs`")
            own_args, own_kwargs = given or (args, kwargs or {})
            yield tuple(own_args), dict(own_kwargs)
            if teardown is not None:
                teardown(*own_args, **own_kwargs)

        if self._suite is None:
            with one_round() as arguments:
                return self._time(target, arguments)
        total = warmup_rounds + rounds
        counted = min(rounds, max(total - 1, 1), _MOST_ROUNDS)
        # As many warm the engine's models, and any before those run natively.
        warming = min(total - counted, counted)
        for _ in range(total - counted - warming):
            with one_round() as arguments:
                for _ in range(iterations):
                    self._time(target, arguments)
        benchmark = self._suite.benchmark(self.fullname)
        with _steady(self._suite):
            for run, length in (None, warming), (counted * iterations, counted):
                benchmark.start_run(run)
                for _ in range(length):
                    with one_round() as arguments:
                        result = benchmark.count(target, *arguments, iterations)
            self.counted = benchmark.report()
        if iterations > 1:
            with one_round() as arguments:
                result = self._time(target, arguments)
        return result

    def _use(self) -> None:
        if self._is_used:
            raise RuntimeError("a test can use `benchmark` only once; split it in two")
        self._is_used = True

    def _time(self, function: Callable[..., R], arguments: Arguments) -> R:
        start = time.perf_counter()
        result = function(*arguments[0], **arguments[1])
        self.stats = self.stats or Stats(time.perf_counter() - start)
        return result


@contextlib.contextmanager
def _steady(suite: Suite) -> Iterator[None]:
    """Keeps out what is not the benchmark's work: tracers, such as coverage's, and the collection
    of cycles, whose moment and cost depend on all that pytest has done."""
    with contextlib.ExitStack() as undo:
        undo.callback(sys.settrace, sys.gettrace())
        undo.callback(sys.setprofile, sys.getprofile())
        sys.settrace(None)
        sys.setprofile(None)
        if gc.isenabled():
            undo.callback(gc.enable)
            gc.disable()
        if suite.wants_stacks:
            undo.callback(start_naming())
        with fresh_heap():
            yield


@contextlib.contextmanager
def fresh_heap() -> Iterator[None]:
    """Has new objects lie side by side, whatever has been freed before."""
    # A full collection empties the types' lists of free objects. With all frozen, it takes no time.
    gc.freeze()
    gc.collect()
    gc.unfreeze()
    fillers = _native.FreshHeap() if sys.platform == "linux" else None
    yield
    del fillers

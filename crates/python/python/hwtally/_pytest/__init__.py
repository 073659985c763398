"""The pytest plugin: `pytest --hwtally=FOLDER` counts the tests that use the fixture `benchmark`."""

import contextlib
import inspect
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

from .._native import Suite
from .._results import Error
from .fixture import Benchmark, fresh_heap
from .restart import problems, restart

# pytest-benchmark's name among the plugins.
_PEER = "benchmark"
_HAS_FAILED = pytest.StashKey[bool]()
_HAS_FIXTURE = pytest.StashKey[bool]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hwtally")
    group.addoption(
        "--hwtally",
        metavar="FOLDER",
        help="count each use of the fixture `benchmark`, and save the reports in FOLDER",
    )
    group.addoption(
        "--hwtally-events",
        metavar="EVENTS",
        action="append",
        default=[],
        help="the events to count beside instructions (default: estimated-cycles)",
    )
    group.addoption(
        "--hwtally-stacks",
        action="store_true",
        help="save call stacks too; this needs the program hwtally",
    )


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """This comes before pytest captures the streams, and before it imports any of the project."""
    options = early_config.known_args_namespace
    if options.hwtally and not Suite([]).has_launcher:
        restart(early_config, options.hwtally, options.hwtally_events, options.hwtally_stacks)
    yield


@pytest.hookimpl(tryfirst=True)
def pytest_cmdline_main(config: pytest.Config) -> None:
    """Keeps pytest-xdist from dividing the tests, as a benchmark's count depends on those before."""
    if hasattr(config.option, "numprocesses") and (config.option.hwtally or Suite([]).has_launcher):
        config.option.numprocesses, config.option.dist, config.option.tx = 0, "no", []


def pytest_configure(config: pytest.Config) -> None:
    options, plugins = config.option, config.pluginmanager
    suite = Suite(options.hwtally_events)
    if not plugins.has_plugin(_PEER):
        config.addinivalue_line("markers", "benchmark: the options of a benchmark")
    if options.hwtally or suite.has_launcher:
        # Its hooks insist on a fixture of its own. Its options and its marker stay.
        if plugins.has_plugin(_PEER):
            plugins.unregister(name=_PEER)
            config.addinivalue_line("markers", "benchmark: the options of a benchmark")
        plugins.register(Counting(config, suite), "hwtally-counting")
    elif options.hwtally == "" or options.hwtally_events or options.hwtally_stacks:
        raise pytest.UsageError("hwtally has no folder to save in; add --hwtally=FOLDER")
    elif not plugins.has_plugin(_PEER) and not plugins.has_plugin("codspeed"):
        plugins.register(Plain(), "hwtally-plain")


def _is_benchmark(item: pytest.Item) -> bool:
    return "benchmark" in getattr(item, "fixturenames", ())


def _is_stand_in(fixture: object) -> bool:
    """Whether it takes `(function, *args, **kwargs)`, as projects' own do for want of a plugin."""
    try:
        parameters = inspect.signature(fixture).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return False
    rest = [inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD]
    return [parameter.kind for parameter in parameters][1:] == rest


class Plain:
    """The fixture for a run in which nothing measures."""

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        """Calls a function once. With --hwtally=FOLDER, counts what it does."""
        return Benchmark(request.node, None)


class Counting:
    """The fixture that counts, and the saving of its reports."""

    def __init__(self, config: pytest.Config, suite: Suite) -> None:
        self.suite = suite
        self.table: str | None = None
        # With a launcher there is none, as that saves the reports. A test may change directory.
        self.folder: Path | None = None
        if not suite.has_launcher:
            self.folder = config.invocation_params.dir / config.option.hwtally
            try:
                suite.check(self.folder)
            except Error as error:
                raise pytest.UsageError(f"hwtally: {error}") from None

    @pytest.fixture
    def benchmark(self, request: pytest.FixtureRequest) -> Benchmark:
        """Counts what a function does, once it is warm."""
        return self._fixture_for(request.node)

    def _fixture_for(self, item: pytest.Item) -> Benchmark:
        def report() -> None:
            if fixture.counted is not None:
                has_failed = item.stash.get(_HAS_FAILED, False)
                self.suite.add(fixture.counted, has_failed, problems(self.suite))

        fixture = Benchmark(item, self.suite)
        item.stash[_HAS_FIXTURE] = True
        item.addfinalizer(report)
        return fixture

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Iterator[None]:
        """The test's own data is laid out alike in each run too."""
        arguments = getattr(item, "funcargs", {})
        if _HAS_FIXTURE not in item.stash and _is_stand_in(arguments.get("benchmark")):
            arguments["benchmark"] = self._fixture_for(item)
        with fresh_heap() if _is_benchmark(item) else contextlib.nullcontext():
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, None]:
        if (yield).get_result().failed:
            item.stash[_HAS_FAILED] = True

    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        if getattr(config.option, "benchmark_only", False):
            for item in items:
                if not _is_benchmark(item):
                    item.add_marker(pytest.mark.skip(reason="it is no benchmark"))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self.folder is not None and not session.config.option.collectonly:
            self.table = self.suite.save(self.folder) or "No test used the fixture `benchmark`."

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.table is not None:
            terminalreporter.write_sep("-", f"hwtally: {self.folder}")
            terminalreporter.write_line(self.table)

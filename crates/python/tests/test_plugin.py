"""`pytest --hwtally`, run as a user would."""

import json
import os
import subprocess
import sys
import textwrap

import pytest

PEERS = ["-p", "no:benchmark", "-p", "no:xdist"]


@pytest.fixture
def run(tmp_path):
    """Runs pytest on a file of tests, and gives its result and the reports by test."""

    def run(source, *flags, status=0):
        (tmp_path / "test_it.py").write_text(textwrap.dedent(source))
        environment = {name: value for name, value in os.environ.items() if "HWTALLY" not in name}
        command = [sys.executable, "-m", "pytest", "-q", "-W", "error", "--strict-markers", *flags]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert done.returncode == status, done.stdout + done.stderr
        reports = [json.loads(file.read_text()) for file in tmp_path.glob("out/*.json")]
        return done, {report["benchmark"].split("::")[1]: report for report in reports}

    return run


def instructions(report):
    return next(event["value"] for event in report["events"] if event["name"] == "instructions")


TESTS = """
    import functools, gc, os, sys, pytest

    def spin(turns):
        for _ in range(turns):
            pass
        return turns

    @functools.cache
    def lazy():
        spin(500_000)

    @pytest.mark.benchmark(group="g", min_rounds=1, max_time=0.001)
    @pytest.mark.parametrize("turns", [10_000, 20_000])
    def test_call(benchmark, turns):
        spin(500_000)
        benchmark.extra_info["turns"] = turns
        assert benchmark(lambda *, turns: lazy() or spin(turns), turns=turns) == turns
        assert (benchmark.group, benchmark.params, gc.isenabled()) == ("g", {"turns": turns}, True)
        assert benchmark.disabled or benchmark.stats.stats.mean == benchmark.stats["mean"] > 0

    def test_pedantic(benchmark):
        log = []
        def setup():
            log.append("setup")
            return (spin(500_000) // 50,), {}
        def teardown(turns):
            log.append(spin(50 * turns))
        result = benchmark.pedantic(spin, setup=setup, teardown=teardown, rounds=3, warmup_rounds=1)
        assert result == 10_000
        assert log == ["setup", 500_000] * (1 if benchmark.disabled else 4)

    def test_iterations(benchmark):
        assert benchmark.pedantic(spin, args=(10_000,), iterations=3, rounds=14) == 10_000

    def test_other(tmp_path):
        os.chdir(tmp_path)
"""


@pytest.mark.parametrize("peers", [PEERS, ["-n", "2", "--benchmark-min-rounds=1"]])
def test_a_warm_call_is_counted_without_its_set_up(run, engine, peers):
    done, reports = run(TESTS, "--hwtally=out", "--hwtally-events=loads", *peers)
    unit = instructions(reports["test_call[10000]"])
    ratios = {name: round(instructions(report) / unit, 1) for name, report in reports.items()}
    assert ratios == {
        "test_call[10000]": 1,
        "test_call[20000]": 2,
        "test_pedantic": 1,
        "test_iterations": 1,
    }
    assert "test_it.py::test_pedantic" in done.stdout
    assert [report.get("problems") for report in reports.values()] == [None] * 4


def test_without_the_flag_the_fixture_is_the_peers_or_only_calls(run):
    done, reports = run(TESTS)
    assert "benchmark 'g': 2 tests" in done.stdout and not reports
    done, reports = run(TESTS, *PEERS)
    assert "5 passed" in done.stdout and "hwtally" not in done.stdout and not reports


def test_a_stand_in_for_a_plugin_is_replaced_and_any_other_fixture_is_not(run, engine):
    source = """
        import pytest
        @pytest.fixture
        def benchmark():
            return lambda function, *args, **kwargs: function(*args, **kwargs)
        def test_counted(benchmark):
            assert benchmark(int, "7") == 7
        class TestOfAnotherKind:
            @pytest.fixture
            def benchmark(self):
                return lambda day: 1.5
            def test_index(self, benchmark):
                assert benchmark("Monday") == 1.5
    """
    _, reports = run(source, "--hwtally=out", *PEERS)
    assert list(reports) == ["test_counted"]


def test_stacks_have_pythons_functions_and_leave_no_map(run, program):
    source = """
        def spin():
            return sum(range(100))
        def test_spin(benchmark):
            benchmark(spin)
    """
    _, reports = run(source, "--hwtally=out", "--hwtally-stacks", *PEERS)
    report = reports["test_spin"]
    assert "spin" in report["profile"]["strings"]
    assert not os.path.exists(f"/tmp/perf-{report['processes'][0]['pid']}.map")


def test_a_failure_is_recorded_and_what_is_gone_is_removed(run, engine):
    run("def test_old(benchmark): benchmark(int)", "--hwtally=out", *PEERS)
    source = """
        import pytest
        def test_wrong(benchmark):
            assert benchmark(int) == 1
        def test_raises(benchmark):
            with pytest.raises(ValueError):
                benchmark(int, "x")
        def test_twice(benchmark):
            benchmark(int)
            with pytest.raises(RuntimeError, match="only once"):
                benchmark(int)
    """
    _, reports = run(source, "--hwtally=out", *PEERS, status=1)
    assert {name: it["exit"] for name, it in reports.items()} == {"test_wrong": 1, "test_twice": 0}


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--hwtally=out", "--hwtally-events=instrutcions"], "instrutcions"),
        (["--hwtally=test_it.py"], "cannot write to"),
        (["--hwtally-stacks"], "add --hwtally=FOLDER"),
    ],
)
def test_a_mistake_is_refused_before_any_test(run, flags, words):
    done, _ = run("raise SystemExit", *flags, *PEERS, status=pytest.ExitCode.USAGE_ERROR)
    assert words in done.stderr


def test_what_was_freed_before_changes_no_count(run, engine):
    source = """
        import copy
        def test_before():
            global kept
            kept = [bytes(n * n % 700) for n in range({})][::3]
        def test_copy(benchmark):
            benchmark(copy.deepcopy, [dict(a=[n], b=str(n)) for n in range(20)])
    """
    runs = [run(source.format(size), "--hwtally=out", *PEERS)[1] for size in (0, 12345)]
    first, second = ([event["value"] for event in it["test_copy"]["events"]] for it in runs)
    assert first == pytest.approx(second, rel=0.004)

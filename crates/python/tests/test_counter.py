import itertools
import os
import pickle
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import hwtally
from hwtally import Counter


def test_a_block_is_counted(touch_pages):
    with Counter(["page-faults", "wall-time"]) as counter:
        touch_pages(1000)
        halfway = counter.read()
        touch_pages(1000)
    tally = counter.tally
    assert list(tally) == ["page-faults", "wall-time"]
    assert 1000 <= halfway["page-faults"].value < 1100
    assert 2000 <= tally["page-faults"].value < 2200
    assert (tally["wall-time"].unit, tally["wall-time"].status) == ("ns", "exact")
    assert f"{tally['page-faults'].value:,}" in str(tally)
    assert pickle.loads(pickle.dumps(tally)) == tally


def test_the_engine_counts_the_interpreter_exactly(engine):
    counter = Counter("instructions", source="emulated")

    def instructions(turns):
        loop = itertools.repeat(None, turns)
        with counter:
            for _ in loop:
                pass
        return counter.tally["instructions"].value

    # The interpreter rewrites code as it warms up.
    for _ in range(50):
        instructions(100)
    one, two, three = map(instructions, (10_000, 20_000, 30_000))
    assert three - two == two - one > 10_000
    assert instructions(0) < 2000
    assert counter.tally["instructions"].source == "emulated"


def test_a_missing_value_is_none_and_says_why(engine):
    with Counter("cycles,ipc,wall-time", source="emulated") as counter:
        pass
    for name in ("cycles", "ipc"):
        missing = counter.tally[name]
        assert (missing.value, missing.status) == (None, "missing")
        assert missing.cause and "PMU" in missing.reason
    assert counter.tally["wall-time"].value > 0


def test_the_modelled_cache_has_the_size_that_is_asked_for(engine):
    data = bytearray(b"x" * (1 << 18))

    def misses(size):
        counter = Counter("L1-dcache-load-misses", source="emulated", cache=f"l1d={size}/8/64")
        with counter:
            for _ in range(10):
                data.find(b"y")
        return counter.tally["L1-dcache-load-misses"].value

    lines = len(data) // 64
    assert misses("32K") >= 10 * lines and misses("1M") < 2 * lines


def test_metrics_are_floats(tmp_path):
    file = tmp_path / "metrics.toml"
    file.write_text('[metrics]\nhalf = "wall-time / 2"\n')
    with Counter(["wall-time", "half", "third [x] = wall-time / 3"], definitions=file) as counter:
        pass
    time, half, third = counter.tally.values()
    assert (half.value, third.value, third.unit) == (time.value / 2, time.value / 3, "x")


def test_other_targets(touch_pages):
    with Counter("page-faults") as whole, Counter("page-faults", target="thread") as own:
        thread = threading.Thread(target=touch_pages, args=(1000,))
        thread.start()
        thread.join()
    assert own.tally["page-faults"].value < 500 < 1000 <= whole.tally["page-faults"].value
    assert "calling thread only" in str(own.tally) and "thread" not in str(whole.tally)
    with Counter("page-faults", target="children") as children:
        touch_pages(1000)
        subprocess.run(["true"], check=True)
    assert 0 < children.tally["page-faults"].value < 1000


def test_an_exception_passes_through_and_ends_the_interval():
    counter = Counter("wall-time")
    with pytest.raises(ZeroDivisionError), counter:
        raise ZeroDivisionError
    assert counter.tally["wall-time"].value > 0
    counter.begin()
    assert counter.end() == counter.tally


@pytest.mark.parametrize(
    ("misuse", "kind", "words"),
    [
        (lambda: Counter("page-falts"), "unknown-event", "page-faults"),
        (lambda: Counter("wall-time", source="magic"), "invalid-setting", "emulated"),
        (lambda: hwtally.HeatMap(1, 1, "wall-time", cache="l9=1"), "invalid-setting", "l9"),
        (lambda: Counter("wall-time", target="all"), "invalid-setting", "'system'"),
        (lambda: Counter("faults", pids=[1], cgroup="x"), "invalid-setting", "target"),
        (lambda: Counter("faults", pids=[4194305]), "no-such-target", "4194305"),
        (lambda: Counter("faults", cpus=[9999]), "no-such-target", "9999"),
        (lambda: Counter("wall-time").end(), "out-of-order", "begin"),
        (lambda: Counter("wall-time").tally, "out-of-order", "no interval"),
        (lambda: Counter("wall-time").__enter__().begin(), "out-of-order", "open already"),
    ],
)
def test_misuse_is_explained(misuse, kind, words):
    with pytest.raises(hwtally.Error, match=words) as caught:
        misuse()
    assert caught.value.kind == pickle.loads(pickle.dumps(caught.value)).kind == kind


def test_another_thread_may_collect_a_counter_but_not_use_it():
    def descriptors():
        return len(os.listdir("/proc/self/fd"))

    Counter("wall-time")
    before = descriptors()
    counters = [Counter("page-faults")]
    with ThreadPoolExecutor(1) as other:
        assert "another thread" in str(other.submit(counters[0].begin).exception())
        other.submit(counters.clear).result()
    Counter("wall-time")
    assert descriptors() <= before


def test_ctrl_c_and_exit_work_inside_the_engine(engine, python):
    script = """
import hwtally, signal
counter = hwtally.Counter("instructions", source="emulated")
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    with counter:
        signal.raise_signal(signal.SIGINT)
except KeyboardInterrupt:
    print(counter.tally["instructions"].status)
counter.begin()
"""
    assert python(script).stdout == "exact\n"

import asyncio
import inspect
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

import hwtally
from hwtally import region


def faults(tally):
    return tally["page-faults"].value


def test_regions_nest(regions, touch_pages):
    for pages in (500, 1500):
        with region("outer"):
            touch_pages(200)
            with region("inner"):
                touch_pages(pages)
    outer = regions()["outer"]
    inner = outer.children["inner"]
    assert (outer.calls, inner.calls) == (2, 2)
    assert 2000 <= faults(inner.inclusive) < 2100 and 400 <= faults(outer.exclusive) < 500
    assert faults(outer.inclusive) == faults(outer.exclusive) + faults(inner.inclusive)
    assert 500 <= inner.spreads["page-faults"].min < 1500 <= inner.spreads["page-faults"].max


def test_a_decorated_function_stays_itself(regions, touch_pages):
    @region("descend")
    def descend(depth, *, pages=100):
        """Down."""
        touch_pages(pages)
        return descend(depth - 1) if depth > 1 else "bottom"

    class Parser:
        @region
        def fail(self):
            raise KeyError

    assert (descend(10), descend.__name__, descend.__doc__) == ("bottom", "descend", "Down.")
    assert str(inspect.signature(descend)) == "(depth, *, pages=100)"
    with pytest.raises(KeyError):
        Parser().fail()
    found = regions()
    assert found["descend"].calls == 10 and 1000 <= faults(found["descend"].inclusive) < 1100
    assert found[Parser.fail.__qualname__].calls == 1


def test_a_generator_is_counted_only_while_it_runs(regions, touch_pages):
    @region("produce")
    def produce():
        touch_pages(100)
        try:
            yield (yield "first")
        except KeyError:
            yield "caught"
        finally:
            touch_pages(100)

    generator = produce()
    assert [next(generator), generator.send("echo")] == ["first", "echo"]
    touch_pages(1000)
    assert generator.throw(KeyError()) == "caught"
    generator.close()
    produced = regions()["produce"]
    assert produced.calls == 4 and 200 <= faults(produced.inclusive) < 300


def test_tasks_that_take_turns_keep_their_own_counts(regions, touch_pages):
    async def work(pages):
        for _ in range(5):
            touch_pages(pages)
            await asyncio.sleep(0)
        return pages

    async def both():
        return await asyncio.gather(region("small")(work)(20), region("large")(work)(200))

    assert asyncio.run(both()) == [20, 200]
    found = regions()
    assert 100 <= faults(found["small"].inclusive) < 200 < 1000 <= faults(found["large"].inclusive)


def test_what_cannot_be_a_region_is_refused():
    async def stream():
        yield

    for wrong in (3, stream, dict):
        with pytest.raises(TypeError, match="a region"):
            region(wrong)


def test_threads_are_summed_and_kept_apart():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(region("in a pool")(abs), range(100)))
    snapshot = hwtally.regions.snapshot()
    shares = [t.regions["in a pool"].calls for t in snapshot.threads if "in a pool" in t.regions]
    assert snapshot.regions["in a pool"].calls == sum(shares) == 100


def test_odd_names_and_misuse_stop_nothing(regions):
    with region("<b>\n\0é"), region("\udcff"):
        hwtally.regions.end("never begun")
    assert len(regions()["<b>\n\0é"].children) == 1
    snapshot = hwtally.regions.snapshot()
    assert any("never begun" in problem for problem in snapshot.problems)
    assert json.loads(snapshot.to_json())["problems"] == list(snapshot.problems)


def test_the_report_is_written_at_exit(engine, python, tmp_path):
    script = """
import hwtally
hwtally.regions.count("wall-time")
with hwtally.region("adding"):
    sum(range(10_000))
"""
    assert "adding" in python(script).stderr
    python(script, HWTALLY_EVENTS="loads", HWTALLY_SOURCE="emulated", HWTALLY_OUTPUT="out.json")
    [saved] = json.loads((tmp_path / "out.json").read_text())["regions"]
    assert saved["events"][0]["name"] == "loads" and saved["events"][0]["value"] > 10_000

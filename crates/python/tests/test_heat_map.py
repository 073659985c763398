import itertools
import json
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import hwtally
from hwtally import HeatMap, Tile


def test_cells_come_out_as_an_array_by_row_and_column(touch_pages):
    heat = HeatMap(3, 2, ["wall-time", "page-faults"])
    with heat.measure((2, 0)):
        touch_pages(1000)
    with heat.measure(Tile(0, 1, 2, 1)):
        touch_pages(4000)
    expected = [[numpy.nan, numpy.nan, 1000], [2000, 2000, numpy.nan]]
    numpy.testing.assert_allclose(heat.to_numpy("page-faults"), expected, atol=50)
    assert numpy.nansum(heat) == pytest.approx(heat.layers()["wall-time"].total.value)


def test_threads_fill_a_map_with_the_engines_counts(engine):
    heat = HeatMap(5, 3, "instructions", source="emulated")

    def work(tile):
        with heat.measure(tile):
            for x, _ in tile.cells():
                # It allocates nothing, the cost of which would depend on the tests before.
                sum(itertools.repeat(1, 100_000 * (1 + x // 2)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, heat.tiles(2)))
    cells = heat.to_numpy()
    numpy.testing.assert_allclose(cells / cells[0, 0], [[1, 1, 2, 2, 3]] * 3, rtol=0.05)
    assert cells[Tile(2, 0, 2, 3).slices].shape == (3, 2)


def test_pictures_show_inline_and_are_saved(tmp_path):
    heat = HeatMap(4, 2, ["page-faults", "wall-time"])
    for tile in heat.tiles(1):
        with heat.measure(tile):
            pass
    assert heat._repr_png_().startswith(b"\x89PNG")
    # A view whose bytes are not in order.
    image = numpy.arange(24, dtype=numpy.uint8).reshape(4, 2, 3).transpose(1, 0, 2)
    picture = heat.picture("wall-time", log_scale=True, clip=(0, 100), over=image)
    same = heat.picture("wall-time", log_scale=True, clip=(0, 100), over=image.tobytes())
    assert picture._repr_png_() == same.to_png() != heat.picture("wall-time").to_png()
    picture.save(tmp_path / "cost.svg")
    assert (tmp_path / "cost.svg").read_text() == picture.to_svg()
    heat.save(tmp_path / "cost.json")
    saved = json.loads((tmp_path / "cost.json").read_text())["layers"][1]["values"]
    assert saved == heat.to_numpy("wall-time").ravel().tolist()


def test_an_open_tile_outlives_its_map():
    tile = HeatMap(1, 1, "wall-time").measure((0, 0))
    with tile, pytest.raises(hwtally.Error, match="open already"):
        tile.__enter__()


@pytest.mark.parametrize(
    ("misuse", "words"),
    [
        (lambda heat: heat.measure((4, 0)).__enter__(), "not inside the map"),
        (lambda heat: heat.measure((-1, 0)), "negative"),
        (lambda heat: heat.tiles(0), "side of 0"),
        (lambda heat: heat.picture("loads").to_png(), "no layer"),
        (lambda heat: heat.picture(over=numpy.zeros((2, 4))), "uint8"),
        (lambda heat: heat.picture(over=numpy.zeros((4, 2), "uint8")), "2 rows of 4"),
        (lambda heat: heat.save("/proc/absent/map.png"), "cannot write"),
        (lambda _: HeatMap(2**31, 2**31, "wall-time"), "not free"),
    ],
)
def test_misuse_is_explained(misuse, words):
    with pytest.raises(hwtally.Error, match=words):
        misuse(HeatMap(4, 2, "wall-time"))

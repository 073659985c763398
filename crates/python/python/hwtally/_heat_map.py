"""Heat maps: counts for each tile or pixel of a two-dimensional job."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from os import PathLike
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from ._native import Cells, Picture
from ._results import Error, Value

if TYPE_CHECKING:
    import numpy
    from numpy.typing import DTypeLike, NDArray


class Tile(NamedTuple):
    """A rectangle of cells; (0, 0) is at the top left."""

    x: int
    y: int
    width: int = 1
    height: int = 1

    @property
    def slices(self) -> tuple[slice, slice]:
        """Its rows and columns, to index an array with."""
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def cells(self) -> Iterator[tuple[int, int]]:
        """The (x, y) of each of its cells, row by row."""
        columns = range(self.x, self.x + self.width)
        return ((x, y) for y in range(self.y, self.y + self.height) for x in columns)


@dataclass(frozen=True)
class Layer:
    """One event or metric of a heat map, at one moment."""

    total: Value
    """All measured cells together. Its name, unit and pedigree are the layer's."""
    loss: str | None
    """Why some cells that were measured have no value, if that is so."""
    _cells: bytearray = field(repr=False)
    _width: int = field(repr=False)

    def to_numpy(self) -> NDArray[numpy.float64]:
        """The cells, indexed by [y, x]. A missing one is NaN, never 0."""
        import numpy

        return numpy.frombuffer(self._cells, numpy.float64).reshape(-1, self._width).copy()


class HeatMap:
    """Events and metrics for each cell of a grid, measured from any number of threads.

    A notebook shows its first layer inline.
    """

    def __init__(
        self,
        width: int,
        height: int,
        events: str | Iterable[str],
        *,
        source: Literal["auto", "hardware", "emulated"] | None = None,
        cache: str | None = None,
        definitions: str | PathLike[str] | None = None,
    ) -> None:
        self._whole = Tile(0, 0, width, height)
        _refuse_negative(self._whole)
        self._cells = Cells(width, height, events, source, cache, definitions)

    @property
    def width(self) -> int:
        return self._whole.width

    @property
    def height(self) -> int:
        return self._whole.height

    def tiles(self, side: int) -> Iterator[Tile]:
        """Cover the map, row by row, with squares of `side` cells, cut to fit at the edges."""
        if side < 1:
            raise Error(
                f"a tile cannot have a side of {side}\n  help: give 1 or more", "invalid-map"
            )
        return (
            Tile(x, y, min(side, self.width - x), min(side, self.height - y))
            for y in range(0, self.height, side)
            for x in range(0, self.width, side)
        )

    def measure(
        self, tile: tuple[int, int] | tuple[int, int, int, int]
    ) -> AbstractContextManager[None]:
        """Add the counts of a `with` block to a tile, in equal shares, or to one cell (x, y)."""
        whole = Tile(*tile)
        _refuse_negative(whole)
        return self._cells.tile(*whole)

    def layers(self) -> Mapping[str, Layer]:
        """The values so far, by the names that they were asked for by."""
        layers: dict[str, Layer] = {}
        for total, loss, cells in self._cells.layers():
            layers.setdefault(total.name, Layer(total, loss, cells, self.width))
        return layers

    def to_numpy(self, layer: str | None = None) -> NDArray[numpy.float64]:
        """A layer's cells, by default the first's, indexed by [y, x]. A missing one is NaN."""
        layers = self.layers()
        return layers[next(iter(layers)) if layer is None else layer].to_numpy()

    def picture(
        self,
        layer: str | None = None,
        *,
        log_scale: bool = False,
        clip: tuple[float, float] = (0, 99),
        over: bytes | NDArray[numpy.uint8] | None = None,
    ) -> Picture:
        """A layer in colour, with the colours spent between the percentiles `clip`.

        `over` is the job's own image, with 1, 3 or 4 bytes for each cell.
        """
        image = None if over is None else self._bytes_of(over)
        return self._cells.picture(layer, log_scale, clip, image)

    def _bytes_of(self, image: Any) -> bytes:
        view = memoryview(image)
        has_rows = view.ndim > 1 and view.shape is not None
        if view.format != "B" or (has_rows and image.shape[:2] != (self.height, self.width)):
            what = f"the image is not {self.height} rows of {self.width} pixels, in bytes"
            raise Error(f"{what}\n  help: give a uint8 array, indexed by [y, x]", "invalid-map")
        return view.tobytes()

    def save(self, path: str | PathLike[str]) -> None:
        """Save a picture of the first layer (.png, .svg), or the numbers of all (.json, .csv)."""
        self._cells.save(path)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a heat map can only be copied to an array")
        return self.to_numpy().astype(dtype, copy=False)

    def _repr_png_(self) -> bytes:
        return self.picture().to_png()

    def __repr__(self) -> str:
        return f"<hwtally.HeatMap of {self.width} x {self.height} cells>"


def _refuse_negative(tile: Tile) -> None:
    if min(tile) < 0:
        raise Error(f"{tile} has a negative number\n  help: cells count from 0", "invalid-map")

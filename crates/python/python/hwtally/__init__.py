"""Count what your code makes the processor do.

Every value says how it was obtained, and a missing one says why.

PYTEST_DONT_REWRITE: the package has a plugin for pytest, but no assertions for it.
"""

from . import catalog, regions
from ._heat_map import HeatMap, Layer, Tile
from ._native import VERSION, Counter, NamedRegion, Picture, region
from ._results import Error, Tally, Value

__version__ = VERSION

__all__ = [
    "Counter",
    "Error",
    "HeatMap",
    "Layer",
    "NamedRegion",
    "Picture",
    "Tally",
    "Tile",
    "Value",
    "catalog",
    "region",
    "regions",
]

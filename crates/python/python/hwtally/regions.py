"""The choice of what regions count, and their results."""

from ._native import begin, count, end, snapshot
from ._results import Region, Snapshot, Spread, Thread

__all__ = ["Region", "Snapshot", "Spread", "Thread", "begin", "count", "end", "snapshot"]

"""Results, as plain data that can be compared and pickled. The native half fills them by position."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field


class Error(Exception):
    """A request that cannot be met, with its cause and remedy.

    An event that cannot be counted here is no error: its value is missing, and has a reason.
    """

    def __init__(self, message: str, kind: str) -> None:
        super().__init__(message, kind)
        self.kind = kind
        """The broad class, such as 'unknown-event' or 'out-of-order'."""

    def __str__(self) -> str:
        return str(self.args[0])


@dataclass(frozen=True)
class Value:
    """One number and how it was obtained, or the reason why there is no number."""

    name: str
    value: int | float | None
    """An int for a count or nanoseconds, a float for a metric, None if it is missing."""
    unit: str | None
    status: str
    """'exact', 'scaled', 'modelled' or 'missing'."""
    source: str
    scope: str
    caveats: tuple[str, ...]
    coverage: float | None
    """The fraction of the interval that was counted, if it was not the whole."""
    raw: int | None
    """The count from which a scaled value was extrapolated."""
    cause: str | None
    reason: str | None


class Tally(Mapping[str, Value]):
    """Values by the names that they were asked for by, in that order. It prints as a table."""

    def __init__(self, values: Iterable[Value], table: str) -> None:
        self._table = table
        self._values: dict[str, Value] = {}
        for value in values:
            self._values.setdefault(value.name, value)

    def __getitem__(self, name: str) -> Value:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return self._table


@dataclass(frozen=True)
class Spread:
    """How a value varies from one call of a region to the next."""

    count: int
    min: float
    max: float
    mean: float
    stddev: float


@dataclass(frozen=True)
class Region:
    """All the calls of one name under one path."""

    name: str
    calls: int
    inclusive: Tally
    exclusive: Tally
    spreads: Mapping[str, Spread]
    children: Mapping[str, Region]


@dataclass(frozen=True)
class Thread:
    """One thread's regions."""

    name: str
    id: int
    regions: Mapping[str, Region]


@dataclass(frozen=True, repr=False)
class Snapshot:
    """The regions of this process at one moment. It prints as tables."""

    regions: Mapping[str, Region]
    """The outermost, summed over all threads, in order of first appearance."""
    threads: tuple[Thread, ...]
    problems: tuple[str, ...]
    """Each misuse so far, such as an end without a begin."""
    _text: str = field(compare=False)
    _json: str = field(compare=False)

    def to_json(self) -> str:
        """The saved format, which `hwtally report` and `hwtally compare` read."""
        return self._json

    def __repr__(self) -> str:
        return self._text


@dataclass(frozen=True)
class Cpu:
    """A processor model, or one core type of a hybrid."""

    name: str
    title: str | None
    other_names: tuple[str, ...]
    counters: tuple[int, ...]
    this_machine: bool


@dataclass(frozen=True)
class Entry:
    """A name that a processor can count."""

    name: str
    kind: str
    """'native', 'preset' or 'metric'."""
    cpu: str
    description: str
    definition: str | None
    """What a preset or metric comes to, in the processor's own events."""
    approximate: bool
    """Whether those only resemble what its name says."""


@dataclass(frozen=True)
class Perf:
    """The fields of Linux's perf_event_attr that ask for an event."""

    type: int
    config: int
    config1: int
    exclude_user: bool
    exclude_kernel: bool
    exclude_host: bool
    exclude_guest: bool


@dataclass(frozen=True)
class Encoding:
    """A native event, and the register values that select it."""

    event: str
    cpu: str
    description: str | None
    code: int
    umask: int
    counters: tuple[int, ...]
    registers: Mapping[str, int]
    perf: Perf | None
    """None if Linux has no driver for it."""
    warning: str | None


@dataclass(frozen=True)
class Placement:
    """The counter that an event gets in a pass. One of Intel's top-down metrics gets none."""

    event: str
    counter: int | None

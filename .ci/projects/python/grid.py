"""A project to gate. The check makes it slower by changing TURNS and STRIDE."""

TURNS = 1000
STRIDE = 1


def mix(turns: int) -> int:
    value = 1
    for turn in range(turns):
        value = value * 31 % 1009 + turn
    return value


def seal() -> int:
    value = 1
    for turn in range(TURNS):
        value = value * 31 % 1009 + turn
    return value


def digest() -> int:
    """A fifth of its work is seal's."""
    return mix(4000) + seal()


def scattered(cells: list[float]) -> list[float]:
    """The same 2^18 cells, in the order of any odd stride."""
    return [cells[step * STRIDE % len(cells)] for step in range(len(cells))]


def walk(cells: list[float]) -> float:
    return sum(cells)


def distinct(words: list[str]) -> int:
    return len({word: word.upper() for word in words})

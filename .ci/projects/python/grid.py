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


def ring() -> list[int]:
    """For each cell, the next. Any odd stride leads through all."""
    return [(cell + STRIDE) % 65536 for cell in range(65536)]


def walk(cells: list[int]) -> int:
    cell = 0
    for _ in cells:
        cell = cells[cell]
    return cell


def distinct(words: list[str]) -> int:
    return len({word: word.upper() for word in words})

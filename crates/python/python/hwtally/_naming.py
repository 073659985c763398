"""Has Python's own functions appear in call stacks."""

import contextlib
import sys
from collections.abc import Callable

from ._native import name_functions


def start_naming() -> Callable[[], None]:
    """Gives a function that undoes it."""
    if sys.version_info < (3, 12):
        name_functions(True)
        return lambda: name_functions(False)
    if not sys.is_stack_trampoline_active():
        # Some builds have no trampoline, and the report then says so.
        with contextlib.suppress(ValueError):
            sys.activate_stack_trampoline("perf")
            return sys.deactivate_stack_trampoline
    return lambda: None

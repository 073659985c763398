"""Regions as decorators."""

import functools
import inspect
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import AbstractContextManager
from typing import Any

Function = Callable[..., Any]
Region = AbstractContextManager[None]


def name_of(function: object) -> str:
    name = getattr(function, "__qualname__", None)
    if not callable(function) or not isinstance(name, str):
        raise TypeError(f"a region takes a name or a function, not {type(function).__name__}")
    return name


def within(region: Region, function: Function) -> Function:
    """`function`, counted in `region` whenever it runs."""
    if inspect.isasyncgenfunction(function):
        raise TypeError("a region cannot decorate an async generator: put regions inside it")
    if inspect.isclass(function) or not callable(function):
        raise TypeError("a region decorates functions; put it under @classmethod or @property")

    def plain(*args: Any, **keywords: Any) -> Any:
        with region:
            return function(*args, **keywords)

    def generator(*args: Any, **keywords: Any) -> Any:
        return (yield from _in_steps(region, function(*args, **keywords)))

    async def coroutine(*args: Any, **keywords: Any) -> Any:
        return await _awaitable_in_steps(region, function(*args, **keywords))

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(coroutine)
    return functools.wraps(function)(generator if inspect.isgeneratorfunction(function) else plain)


def _in_steps(
    region: Region, inner: Generator[Any, Any, Any] | Coroutine[Any, Any, Any]
) -> Generator[Any, Any, Any]:
    """Like `yield from inner`, but in the region only while `inner` runs, not while it waits."""
    resume: Callable[[Any], Any] = inner.send
    argument: Any = None
    while True:
        try:
            with region:
                item = resume(argument)
        except StopIteration as stop:
            return stop.value
        try:
            resume, argument = inner.send, (yield item)
        except BaseException as error:
            resume, argument = inner.throw, error


_awaitable_in_steps: Function = types.coroutine(_in_steps)

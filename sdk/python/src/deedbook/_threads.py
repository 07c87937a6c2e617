"""Runs the SDK's blocking calls away from an event loop."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, ParamSpec, Protocol, TypeVar


class _SyncAndAsync(Protocol):
    """Serves both `with` and `async with`."""

    def __exit__(self, kind: None, error: None, trace: None, /) -> None: ...

    async def __aenter__(self) -> object: ...

    async def __aexit__(self, kind: Any, error: Any, trace: Any, /) -> None: ...


_P = ParamSpec("_P")
_T = TypeVar("_T")
_Manager = TypeVar("_Manager", bound=_SyncAndAsync)


async def in_thread(
    work: Callable[[], _T],
    *,
    interrupt: Callable[[], object] | None = None,
    undo: Callable[[_T], object] | None = None,
) -> _T:
    """Does the work in a thread, and outlasts it even if the task is cancelled.

    A cancellation calls `interrupt` at once, and `undo` if the work still succeeds, so that no
    record is left half made.
    """
    # Not the loop's shared pool, which a few long waits for approval would use up.
    executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="deedbook")
    in_context = functools.partial(contextvars.copy_context().run, work)
    future = asyncio.get_running_loop().run_in_executor(executor, in_context)
    executor.shutdown(wait=False)
    cancellation = None
    while not future.done():
        try:
            await asyncio.wait([future])
        except asyncio.CancelledError as error:
            cancellation = error
            if interrupt:
                interrupt()
    if cancellation is None:
        return future.result()
    if future.exception() is None and undo:
        await in_thread(functools.partial(undo, future.result()))
    raise cancellation from future.exception()


def awaitable(function: Callable[_P, _T]) -> Callable[_P, Coroutine[Any, Any, _T]]:
    """The form of a blocking function that a coroutine awaits."""

    @functools.wraps(function)
    async def call(*args: _P.args, **kwargs: _P.kwargs) -> _T:
        return await in_thread(functools.partial(function, *args, **kwargs))

    return call


def opening_in_thread(
    open_: Callable[_P, _Manager],
) -> Callable[_P, contextlib.AbstractAsyncContextManager[_Manager]]:
    """The form, for `async with`, of a blocking function that returns a context manager."""

    @functools.wraps(open_)
    def call(
        *args: _P.args, **kwargs: _P.kwargs
    ) -> contextlib.AbstractAsyncContextManager[_Manager]:
        return opened_in_thread(functools.partial(open_, *args, **kwargs))

    # `help` would otherwise show the blocking function's result.
    result = contextlib.AbstractAsyncContextManager
    vars(call)["__signature__"] = inspect.signature(open_).replace(return_annotation=result)
    return call


@contextlib.asynccontextmanager
async def opened_in_thread(open_: Callable[[], _Manager]) -> AsyncIterator[_Manager]:
    """Makes a context manager in a thread, and enters it."""
    manager = await in_thread(open_, undo=lambda unused: unused.__exit__(None, None, None))
    async with manager:
        yield manager

"""The decorator that makes each call of a function an action."""

import functools
import inspect
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar, cast

from ._effects import Effects, argument_names, check_names
from ._errors import Invalid
from ._run import current_run
from ._tool_call import (
    SETTINGS_ATTRIBUTE,
    Request,
    ToolCall,
    ToolSettings,
    approval_timeout,
    outcome_of,
    running_call,
    shown,
)

_Function = TypeVar("_Function", bound=Callable[..., Any])


def recorded(
    effects: Effects | None = None,
    *,
    rationale: str = "",
    enforce: bool = False,
    wait: timedelta = timedelta(),
) -> Callable[[_Function], _Function]:
    """Records each call of a function, sync or async, in the run whose `with` block it is in.

    `rationale` names the argument that holds the reason. With `enforce`, a call runs only if the
    policy allows it within `wait`, and raises as an enforced block does.
    """
    if not isinstance(effects, Effects | None):
        raise Invalid("write @recorded(), or @recorded(Effects(...))")
    timeout = approval_timeout(enforce=enforce, wait=wait)

    def decorate(function: _Function) -> _Function:
        tool = _Tool(function, ToolSettings(effects or Effects(), timeout), rationale)
        call = tool.acall if inspect.iscoroutinefunction(function) else tool.call
        wrapper = functools.wraps(function)(_as_function(call))
        setattr(wrapper, SETTINGS_ATTRIBUTE, tool.settings)
        return cast(_Function, wrapper)

    return decorate


def _as_function(method: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, which unlike a bound method can itself become a method."""

    def call(*args: Any, **kwargs: Any) -> Any:
        return method(args, kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        return await method(args, kwargs)

    return acall if inspect.iscoroutinefunction(method) else call


class _Tool:
    """A decorated function."""

    def __init__(self, function: Callable[..., Any], settings: ToolSettings, rationale: str):
        self.settings = settings
        self._function = function
        self._name = getattr(function, "__name__", type(function).__name__)
        self._signature = inspect.signature(function)
        self._rationale = rationale
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise Invalid(f"{self._name} is a generator, whose body would run after its record")
        names = argument_names(settings.effects)
        if rationale:
            names.append(rationale)
        check_names(names, self._name, self._signature.parameters)

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        body = functools.partial(self._function, *args, **kwargs)
        adapters_call = self._take_adapters_call()
        if adapters_call is None:
            return self._new_call(args, kwargs).run(body)
        value = body()
        adapters_call.report(outcome_of(value))
        return value

    async def acall(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        body = functools.partial(self._function, *args, **kwargs)
        adapters_call = self._take_adapters_call()
        if adapters_call is None:
            return await self._new_call(args, kwargs).arun(body)
        value = await body()
        adapters_call.report(outcome_of(value))
        return value

    def _take_adapters_call(self) -> ToolCall | None:
        """The action that an adapter has already begun for this very call, if there is one."""
        call = running_call.get()
        if call is None or call.stands_for is not self.settings:
            return None
        call.stands_for = None
        return call

    def _new_call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        # A method's receiver is no argument, and its text may show what it holds.
        arguments = {
            name: value for name, value in bound.arguments.items() if name not in ("self", "cls")
        }
        rationale = shown(arguments.get(self._rationale))
        request = Request(self._name, arguments, rationale=rationale)
        return ToolCall(current_run(), request, self.settings)

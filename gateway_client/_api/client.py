"""Runs the API's coroutines for a caller on any thread, blocking or not."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar, cast

from .._modes import HasMode, ModeT
from .._transport.background import background
from .api import Api

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class ApiClient(HasMode[ModeT]):
    """The part of `Gateway` that its clusters and jobs make their requests through."""

    def __init__(self, api: Api, asynchronous: bool) -> None:
        self._api = api
        self._asynchronous = asynchronous

    def _run(
        self,
        work: Callable[_Arguments, Coroutine[Any, Any, _Result]],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> _Result:
        """Run `work` on the background loop, and wait for it unless the caller must not block.

        A caller that must not block gets a coroutine instead of the declared result. So a public
        method that returns this needs `@blocking_or_async`, which corrects its type.
        """
        call = functools.partial(work, *args, **kwargs)
        if self._asynchronous or background().is_current:
            return cast(_Result, background().run_async(call))
        return background().run(call)

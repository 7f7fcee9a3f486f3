"""Tells type checkers whether an object's methods block or return coroutines.

A method is written once, with the result type of blocking use, and marked `@blocking_or_async`.
At run time the mark does nothing: `ApiClient._run` decides whether the call blocks.
"""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    TypeVar,
    cast,
    overload,
)


class Mode:
    """Either `Blocking` or `Asynchronous`, not known which. This is what a bare `Gateway` means."""


class Blocking(Mode):
    """In annotations, marks an object whose methods block and return their results.

    `Gateway()` is a `Gateway[Blocking]`, which gives `GatewayCluster[Blocking]` and
    `Job[Blocking]`. A bare `Gateway` accepts either mode, so type checkers cannot tell what its
    methods return.
    """


class Asynchronous(Mode):
    """In annotations, marks an object whose methods return coroutines.

    `Gateway(asynchronous=True)` is a `Gateway[Asynchronous]`, which gives
    `GatewayCluster[Asynchronous]` and `Job[Asynchronous]`.
    """


if TYPE_CHECKING:
    # Before Python 3.13, only this TypeVar takes a default. Type checkers bring the module along.
    import typing_extensions

    ModeT = typing_extensions.TypeVar("ModeT", bound=Mode, covariant=True, default=Mode)
else:
    ModeT = TypeVar("ModeT", bound=Mode, covariant=True)

_Arguments = ParamSpec("_Arguments")
_Result_co = TypeVar("_Result_co", covariant=True)


class HasMode(Generic[ModeT]):
    """The base of every class that has `@blocking_or_async` methods."""


class _Function(Protocol[_Arguments, _Result_co]):
    """A method as it is written. Unlike `Concatenate`, this fits one that takes `**kwargs`."""

    def __call__(
        function, /, self: Any, *args: _Arguments.args, **kwargs: _Arguments.kwargs
    ) -> _Result_co: ...


class _Method(Protocol[_Arguments, _Result_co]):
    """A method as type checkers see it: its result depends on the mode of its object."""

    @overload
    def __get__(
        self, instance: HasMode[Blocking], owner: type, /
    ) -> Callable[_Arguments, _Result_co]: ...

    @overload
    def __get__(
        self, instance: HasMode[Asynchronous], owner: type, /
    ) -> Callable[_Arguments, Coroutine[Any, Any, _Result_co]]: ...

    @overload
    def __get__(self, instance: HasMode[Mode], owner: type, /) -> Callable[_Arguments, Any]: ...

    @overload
    def __get__(
        self, instance: None, owner: type, /
    ) -> Callable[Concatenate[Any, _Arguments], Any]: ...


if TYPE_CHECKING:
    # Jedi, which completes code in IPython and many editors, misreads `_Method`. It does not look
    # through this kind of alias, and so falls back on the method as it is written.
    _Marked = typing_extensions.TypeAliasType(
        "_Marked", _Method[_Arguments, _Result_co], type_params=(_Arguments, _Result_co)
    )


def blocking_or_async(
    method: _Function[_Arguments, _Result_co],
) -> _Marked[_Arguments, _Result_co]:
    """Mark a method that returns its result if its object blocks, and otherwise a coroutine."""
    return cast("_Marked[_Arguments, _Result_co]", method)

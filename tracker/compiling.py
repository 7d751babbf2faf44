"""How our inner loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# Callers allocate every array, so reference counting, which costs more than a short loop does,
# is switched off.
_OPTIONS = {
    "_nrt": False,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """A loop that Python calls. It releases the GIL, and is cached on disk."""
    return cast(Function, njit(nogil=True, cache=True, **_OPTIONS)(function))


def part(function: Function) -> Function:
    """A loop that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))

"""How our inner loops are compiled."""

import logging
from collections.abc import Callable
from functools import cache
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
    try:
        return cast(Function, njit(nogil=True, cache=True, **_OPTIONS)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        _warn_of_no_cache()
        return cast(Function, njit(nogil=True, **_OPTIONS)(function))


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger("tracker").warning(
        "Compiled code cannot be kept, so every run compiles it again. "
        "Set NUMBA_CACHE_DIR to a writable folder."
    )


def part(function: Function) -> Function:
    """A loop that only kernels call."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))

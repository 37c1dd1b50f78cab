"""How the engine is compiled and cached."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit

Function = TypeVar("Function", bound=Callable[..., Any])

# The engine allocates nothing, so reference counting is turned off: it would dominate both run and compile time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """A function that only other compiled functions call. Inlining spares passing it every table: twice the speed."""
    return cast(Function, njit(no_cpython_wrapper=True, forceinline=True, **_OPTIONS)(function))


def entry_point(function: Function) -> Function:
    """A function that Python calls. It is compiled on first use and cached on disk.

    Numba renews a cache only when the function's own file changes, not those of the functions it calls,
    so the cache is named after a digest of the whole engine.
    """
    folder = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in [*sorted(folder.glob("*.py")), folder.parent / "portable.py"])
    function.__qualname__ += f"_{sha256(sources).hexdigest()[:12]}"
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))

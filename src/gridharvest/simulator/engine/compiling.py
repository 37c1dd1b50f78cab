"""How the engine is compiled and cached."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

# The engine allocates nothing, so reference counting is turned off: it would dominate both run and compile time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Return the function in a form that only other compiled functions can call."""
    return _part(function, inline=False)


def inlined(function: Function) -> Function:
    """Like `compiled`, for the functions that are called most. Each caller gets a copy, which takes time to compile."""
    return _part(function, inline=True)


def _part(function: Function, inline: bool) -> Function:
    dispatcher = njit(no_cpython_wrapper=True, forceinline=inline, pipeline_class=_PartCompiler, **_OPTIONS)(function)
    template_for = dispatcher.get_call_template
    # Numba would compile the function anew for each constant and each width of integer that it is called with.
    dispatcher.get_call_template = lambda arguments, named: template_for(tuple(map(_widened, arguments)), named)
    return cast(Function, dispatcher)


def entry_point(function: Function) -> Function:
    """Return the function in a form that Python can call. It is compiled on first use and cached on disk.

    Numba renews a cache only when the function's own file changes, not those of the functions it calls,
    so the cache is named after a digest of the whole engine.
    """
    folder = Path(__file__).parent
    sources = b"".join(path.read_bytes() for path in [*sorted(folder.glob("*.py")), folder.parent / "portable.py"])
    function.__qualname__ += f"_{sha256(sources).hexdigest()[:12]}"
    return cast(Function, njit(cache=True, nogil=True, pipeline_class=_WholeCompiler, **_OPTIONS)(function))


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


# Numba optimises each function together with all that it calls, and so does the work on the lowest ones a dozen times.
# Here that happens once, for the entry point.


class _Part(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        _set_linkage(self._shared_module, "linkonce_odr")
        # No machine code is made for functions with this linkage.
        _set_linkage(self._final_module, "available_externally")


class _Whole(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.linkage.name == "linkonce_odr":
                function.linkage = "internal"
        super()._optimize_final_module()


def _set_linkage(module: Any, linkage: str) -> None:
    for function in module.functions:
        if not function.is_declaration:
            function.linkage = linkage


class _PartCompiler(Compiler):  # type: ignore[misc]
    library_class = _Part

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _WholeCompiler(_PartCompiler):
    library_class = _Whole

"""How the engine is compiled and cached."""

import logging
from collections.abc import Callable
from hashlib import sha256
from itertools import count
from pathlib import Path
from types import SimpleNamespace
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

Function = TypeVar("Function", bound=Callable[..., Any])

_LOG = logging.getLogger(__name__)
_PARTS = count(1)
# The engine allocates nothing, so reference counting is turned off: it would dominate both run and compile time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True, "no_rewrites": True}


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


# Numba links, optimises and loads each function together with all that it calls, and so does the work on the lowest
# ones a dozen times. Here a part is only translated, and all the rest happens once, for the entry point.


class _Library(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout


class _Part(_Library):
    def finalize(self) -> None:
        self._shared_module = self._final_module
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> Any:
        # Numba would write the address of an environment into the machine code, of which a part has none.
        return SimpleNamespace(set_env=lambda name, environment: None)


class _Whole(_Library):
    _linking_libraries: list[Any]

    def finalize(self) -> None:
        self._own = {function.name for function in self._final_module.functions if not function.is_declaration}
        called = list(dict.fromkeys(self._linking_libraries))
        for library in called:
            if isinstance(library, _Part):
                called += [each for each in dict.fromkeys(library._linking_libraries) if each not in called]
        # Numba's own helpers are dropped unless something already calls them, so they come last.
        self._linking_libraries = sorted(called, key=lambda library: not isinstance(library, _Part))
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own:
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _PartCompiler(Compiler):  # type: ignore[misc]
    library_class = _Part

    def compile_extra(self, function: Any) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        _LOG.debug("compiling the simulator, part %d", next(_PARTS))
        return super().compile_extra(function)


class _WholeCompiler(_PartCompiler):
    library_class = _Whole

    def compile_extra(self, function: Any) -> Any:
        _LOG.info("Compiling the simulator, which takes up to half a minute. Later runs reuse the result.")
        return super().compile_extra(function)

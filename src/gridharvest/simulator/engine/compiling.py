"""How the engine is compiled and cached."""

from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

Function = TypeVar("Function", bound=Callable[..., Any])
Tables = TypeVar("Tables")

# The engine allocates nothing, so reference counting is turned off: it would dominate both run and compile time.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Return the function in a form that only other compiled functions can call."""
    dispatcher = njit(no_cpython_wrapper=True, **_OPTIONS)(function)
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
    return cast(Function, njit(cache=True, nogil=True, **_OPTIONS)(function))


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) else kind


# Numba copies a named tuple into each call, and the engine's holds some sixty arrays. What follows teaches it to pass
# a pointer instead, through which the fields read as before. Its own StructRef needs reference counting.


class _Reference(types.Type):  # type: ignore[misc]
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"reference({target.instance_class.__name__})")

    @property
    def key(self) -> Any:
        return self.target

    def member(self, name: str) -> Any:
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.member(name) if name in reference.target.fields else None


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _read_member(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, pointer, 0, reference.target.fields.index(name))
    return address if isinstance(reference.member(name), _Reference) else builder.load(address)


def _take_address(typing_context: Any, tables: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return cgutils.alloca_once_value(builder, arguments[0])

    return _Reference(tables)(tables), generate


by_reference = cast(Callable[[Tables], Tables], intrinsic(_take_address))
"""Returns a pointer to a named tuple, which is good until the calling entry point returns."""

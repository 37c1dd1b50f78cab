"""Teach Numba to pass the engine's tables by reference.

Numba copies a named tuple into each call, and the engine's holds some sixty arrays. Its own StructRef needs reference
counting. A reference from `by_reference` is one pointer, through which fields and elements read as they do in Python,
except that an index is never negative and an array has no operations but indexing, `len` and `shape`.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import NativeValue, intrinsic, lower_builtin, lower_getattr_generic, models, register_model, unbox

Tables = TypeVar("Tables")
PINNED_BYTES = 2**14


class _Reference(types.Type):  # type: ignore[misc]
    """A pointer to a named tuple or to an array."""

    def __init__(self, target: Any, name: str) -> None:
        self.target = target
        super().__init__(name)

    @property
    def key(self) -> Any:
        return self.target

    def member(self, name: str) -> Any:
        """Return the type of a field, or None."""
        if isinstance(self.target, types.Array):
            return types.UniTuple(types.intp, self.target.ndim) if name == "shape" else None
        if name not in self.target.fields:
            return None
        kind = self.target[self.target.fields.index(name)]
        return _Reference(kind, name) if isinstance(kind, types.BaseNamedTuple | types.Array) else kind


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(manager, reference, manager.lookup(reference.target).get_value_type().as_pointer())


def _take_address(typing_context: Any, tables: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = cgutils.alloca_once_value(builder, arguments[0])
        # An empty instruction hides where the pointer comes from, so that no read can move above this write.
        return builder.asm(ir.FunctionType(address.type, [address.type]), "", "=r,0,~{memory}", [address], True)

    return _Reference(tables, tables.instance_class.__name__)(tables), generate


by_reference = cast(Callable[[Tables], Tables], intrinsic(_take_address))
"""Returns a reference to a named tuple of C-ordered arrays and records. It is good until the entry point returns."""


def reference_type(tables: Any) -> Any:
    """Return the type under which an entry point takes, from Python, the address that `pinned_in` returned."""
    return _Reference(typeof(tables), type(tables).__name__)


@unbox(_Reference)  # type: ignore[untyped-decorator]
def _from_address(reference: _Reference, address: Any, unboxing: Any) -> Any:
    pointer_type = unboxing.context.get_value_type(reference)
    return NativeValue(unboxing.builder.bitcast(unboxing.pyapi.long_as_voidptr(address), pointer_type))


def _copy_into(typing_context: Any, tables: Any, space: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        assert context.get_abi_sizeof(arguments[0].type) <= PINNED_BYTES
        data = context.make_array(space)(context, builder, arguments[1]).data
        builder.store(arguments[0], builder.bitcast(data, arguments[0].type.as_pointer()))
        return builder.ptrtoint(data, context.get_value_type(types.intp))

    return types.intp(tables, space), generate


pinned_in = cast(Callable[[Any, Any], int], intrinsic(_copy_into))
"""Copies what a reference points to into an array of PINNED_BYTES, and returns its address. That spares an entry point
that is called very often from taking the tuple apart each time. The caller must keep both the tuple and the array."""


def _read(builder: Any, pointer: Any, *path: int) -> Any:
    """Load a part of the tuple, and tell the optimiser that it never changes."""
    value = builder.load(cgutils.gep_inbounds(builder, pointer, 0, *path))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def _read_of_array(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str, *path: int) -> Any:
    return _read(builder, pointer, context.data_model_manager[reference.target].get_field_position(name), *path)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of the element that the second argument, a number or a tuple of them, selects."""
    reference, index_type = signature.args[:2]
    pointer, index = arguments[:2]
    indexes = [(index, index_type)]
    if isinstance(index_type, types.BaseTuple):
        indexes = list(zip(cgutils.unpack_tuple(builder, index), index_type, strict=True))
    offset, *later = (context.cast(builder, value, kind, types.intp) for value, kind in indexes)
    for axis, value in enumerate(later, 1):
        length = _read_of_array(context, builder, reference, pointer, "shape", axis)
        offset = builder.add(builder.mul(offset, length), value)
    return builder.gep(_read_of_array(context, builder, reference, pointer, "data"), [offset], inbounds=True)


@infer_getattr
class _Members(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:
        return reference.member(name)


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _get_member(context: Any, builder: Any, reference: _Reference, pointer: Any, name: str) -> Any:
    if isinstance(reference.target, types.Array):
        return _read_of_array(context, builder, reference, pointer, name)
    position = reference.target.fields.index(name)
    if isinstance(reference.member(name), _Reference):
        return cgutils.gep_inbounds(builder, pointer, 0, position)
    return _read(builder, pointer, position)


@infer_global(len)
@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Indexing(AbstractTemplate):  # type: ignore[misc]
    def generic(self, arguments: Any, named: Any) -> Any:
        reference = arguments[0]
        if not isinstance(reference, _Reference):
            return None
        if reference.target.layout != "C":
            raise TypeError(f"the table {reference.name} is not in C order")
        element = reference.target.dtype
        if len(arguments) == 1:
            return types.intp(reference)
        return element(*arguments) if len(arguments) == 2 else types.none(*arguments[:2], element)


@lower_builtin(len, _Reference)  # type: ignore[untyped-decorator]
def _length(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return _read_of_array(context, builder, signature.args[0], arguments[0], "shape", 0)


@lower_builtin(operator.getitem, _Reference, types.Any)  # type: ignore[untyped-decorator]
def _get_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return context.unpack_value(builder, signature.return_type, _element(context, builder, signature, arguments))


@lower_builtin(operator.setitem, _Reference, types.Any, types.Any)  # type: ignore[untyped-decorator]
def _set_element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    context.pack_value(builder, signature.args[2], arguments[2], _element(context, builder, signature, arguments))
    return context.get_dummy_value()

"""Writes less for LLVM to read than Numba does: two instructions to reach an element, and not thirty."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.lowering import Lower
from numba.cpython.builtins import do_minmax
from numba.extending import lower_builtin, type_callable

from adindex.core.index.jit.array_types import array_at
from adindex.core.index.jit.entry import add_entry
from adindex.core.index.jit.instructions import prefetch, trailing_zeros

_BEATS = {min: operator.lt, max: operator.gt}
_CACHE_LINE = 64


def signature_of_simple_call(typing: Any, function: Any, arguments: Any) -> Any:
    """Of `int`, `min` or `max` on numbers, each of which Numba would compile as a function. Else None."""
    key, kinds = getattr(function, "typing_key", None), tuple(map(types.unliteral, arguments))
    if key not in (int, *_BEATS) or not all(isinstance(kind, types.Integer | types.Float) for kind in kinds):
        return None
    result = typing.unify_types(*kinds)
    return (types.intp if key is int and isinstance(result, types.Float) else result)(*kinds)


class ShortLowering(Lower):  # type: ignore[misc]
    def lower_getitem(self, result_type: Any, expression: Any, array: Any, index: Any, signature: Any) -> Any:
        if _is_indexed_by(signature, types.SliceType) and self._is_plain(signature.args[1]):
            return self._slice_of(array, self._cast_var(index, types.slice2_type))
        if not _is_indexed_by(signature, types.Integer):
            return super().lower_getitem(result_type, expression, array, index, signature)
        element = signature.args[0].dtype
        value = self.context.unpack_value(self.builder, element, self._address_of(array, index))
        return self.context.cast(self.builder, value, element, result_type)

    def lower_setitem(self, array: Any, index: Any, source: Any, signature: Any) -> Any:
        if not _is_indexed_by(signature, types.Integer):
            return super().lower_setitem(array, index, source, signature)
        element = signature.args[0].dtype
        value, address = self._cast_var(source, element), self._address_of(array, index)
        if isinstance(element, types.Record):  # Numba's own way becomes a store for each byte.
            return cgutils.raw_memmove(self.builder, address, value, cgutils.intp_t(1), element.size)
        return self.context.pack_value(self.builder, element, value, address)

    def lower_binop(self, result_type: Any, expression: Any, operator: Any) -> Any:
        signature = self.fndesc.calltypes[expression]
        if not all(isinstance(each, types.Number) for each in signature.args):
            return super().lower_binop(result_type, expression, operator)
        # Numba would work the signature out again, up to four times.
        operands = list(map(self._cast_var, (expression.lhs, expression.rhs), signature.args))
        result = self.context.get_function(operator, signature)(self.builder, operands)
        return self.context.cast(self.builder, result, signature.return_type, result_type)

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        """Numba would measure each variable for a debugger, by having LLVM parse a module."""
        return cgutils.alloca_once(self.builder, lltype)

    def storevar(self, value: Any, name: str, argidx: int | None = None) -> None:
        if self.context.enable_nrt or name in self._singly_assigned_vars:
            super().storevar(value, name)
        else:  # There is no old value to release.
            self._alloca_var(name, self.typeof(name))
            self.builder.store(value, self.getvar(name))

    def create_cfunc_wrapper(self) -> None:
        add_entry(self.context, self.library, self.fndesc)

    def post_lower(self) -> None:
        super().post_lower()
        # Numba tells LLVM that integers never overflow. A hash does, and would then be undefined.
        for block in self.function.blocks:
            for instruction in block.instructions:
                if "nsw" in instruction.flags:
                    instruction.flags.remove("nsw")

    def _lower_call_normal(self, kind: Any, expression: Any, signature: Any) -> Any:
        if signature_of_simple_call(self.context.typing_context, kind, signature.args):
            values = list(map(self._cast_var, expression.args, signature.args))
            if kind.typing_key is int:
                return self.context.cast(self.builder, values[0], signature.args[0], signature.return_type)
            return do_minmax(self.context, self.builder, signature.args, values, _BEATS[kind.typing_key])
        if not isinstance(kind, types.Dispatcher) or isinstance(signature.return_type, types.Optional):
            return super()._lower_call_normal(kind, expression, signature)
        context, builder, callee = self.context, self.builder, kind.dispatcher.overloads[signature.args]
        context.add_linking_libs([callee.library])
        values = self.fold_call_args(kind, signature, expression.args, expression.vararg, expression.kws)
        result = cgutils.alloca_once(builder, self.call_conv.get_return_type(signature.return_type).pointee)
        # The callee notes an exception where this function's caller will look, so only its status goes on.
        exception = self.call_conv._get_excinfo_argument(self.function)
        arguments = context.get_arg_packer(signature.args).as_arguments(builder, values)
        function = context.declare_function(builder.module, callee.fndesc)
        status = builder.call(function, [result, exception, *arguments])
        with cgutils.if_unlikely(builder, cgutils.is_not_null(builder, status)):
            builder.ret(status)
        return context.get_returned_value(builder, signature.return_type, builder.load(result))

    def _is_plain(self, slice_type: Any) -> bool:
        return not (slice_type.has_step or self.context.enable_nrt)

    def _slice_of(self, array: Any, bounds: Any) -> Any:
        builder, kind, value = self.builder, self.typeof(array.name), self.loadvar(array.name)
        model = self.context.data_model_manager[kind]
        start, stop = (builder.extract_value(bounds, place) for place in (0, 1))
        for bound in (start, stop) if self.context.enable_boundscheck else ():
            sign = builder.ashr(bound, bound.type(63))
            cgutils.do_boundscheck(self.context, builder, sign, bound.type(1), 0)
        length = model.get(builder, value, "nitems")
        stop = builder.select(builder.icmp_signed("<", stop, length), stop, length)
        start = builder.select(builder.icmp_signed("<", start, stop), start, stop)
        data = builder.gep(model.get(builder, value, "data"), [start])
        return array_at(
            self.context, builder, kind, builder.ptrtoint(data, stop.type), builder.sub(stop, start)
        )

    def _address_of(self, array: Any, index: Any) -> Any:
        model, value = self.context.data_model_manager[self.typeof(array.name)], self.loadvar(array.name)
        place = self._cast_var(index, types.intp)
        if self.context.enable_boundscheck:
            cgutils.do_boundscheck(
                self.context, self.builder, place, model.get(self.builder, value, "nitems"), 0
            )
        return self.builder.gep(model.get(self.builder, value, "data"), [place], inbounds=True)


def _is_indexed_by(signature: Any, kind: type) -> bool:
    array, index = signature.args[:2]
    is_flat = isinstance(array, types.Array) and (array.ndim, array.layout) == (1, "C") and array.aligned
    return bool(is_flat and isinstance(index, kind))


def _lower_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array, place = signature.args[0], context.cast(builder, arguments[1], signature.args[1], types.int64)
    data = context.make_array(array)(context, builder, arguments[0]).data
    address = builder.bitcast(builder.gep(data, [place]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, *[cgutils.int32_t] * 3])
    for_reading, into_all_caches, as_data = map(cgutils.int32_t, (0, 3, 1))
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    may_span_lines = isinstance(array.dtype, types.Record) and _CACHE_LINE % array.dtype.size
    for byte in (0, array.dtype.size - 1) if may_span_lines else (0,):
        within = builder.gep(address, [cgutils.int32_t(byte)])
        builder.call(function, [within, for_reading, into_all_caches, as_data])
    return context.get_dummy_value()


def _lower_trailing_zeros(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    return builder.cttz(
        context.cast(builder, arguments[0], signature.args[0], types.int64), cgutils.false_bit
    )


type_callable(prefetch)(lambda typing: lambda array, place: types.void)
lower_builtin(prefetch, types.Array, types.Integer)(_lower_prefetch)
type_callable(trailing_zeros)(lambda typing: lambda bits: types.int64)
lower_builtin(trailing_zeros, types.Integer)(_lower_trailing_zeros)

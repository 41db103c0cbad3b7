"""Calls into CPython's stable interface, with objects as their addresses. They spare a Python loop for each value."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from stream_ecos.rows.kernels.layout import inlined

_intrinsic: Any = intrinsic
_OBJECT = _ADDRESS = _SIZE = types.intp

INT_FLAG, BYTES_FLAG, STR_FLAG, DICT_FLAG = 1 << 24, 1 << 27, 1 << 28, 1 << 29


def _function(name: str, result: Any, *arguments: Any) -> Any:
    return types.ExternalFunction(name, result(*arguments))


def _global(name: str) -> Any:
    def emit(context: Any, builder: Any, *_: Any) -> Any:
        found = builder.module.globals.get(name) or ir.GlobalVariable(builder.module, cgutils.int8_t, name)
        return builder.ptrtoint(found, cgutils.intp_t)

    return _intrinsic(lambda context: (_OBJECT(), emit))


float_type, none = _global("PyFloat_Type"), _global("_Py_NoneStruct")

type_flags = _function("PyType_GetFlags", types.int64, _OBJECT)
is_subtype = _function("PyType_IsSubtype", types.int32, _OBJECT, _OBJECT)
list_item = _function("PyList_GetItem", _OBJECT, _OBJECT, _SIZE)
dict_next = _function("PyDict_Next", types.int32, _OBJECT, _ADDRESS, _ADDRESS, _ADDRESS)
dict_item = _function("PyDict_GetItem", _OBJECT, _OBJECT, _OBJECT)
set_dict_item = _function("PyDict_SetItem", types.int32, _OBJECT, _OBJECT, _OBJECT)
float_value = _function("PyFloat_AsDouble", types.float64, _OBJECT)
int_value = _function("PyLong_AsLongLongAndOverflow", types.int64, _OBJECT, _ADDRESS)
utf8 = _function("PyUnicode_AsUTF8AndSize", _ADDRESS, _OBJECT, _ADDRESS)
bytes_content = _function("PyBytes_AsStringAndSize", types.int32, _OBJECT, _ADDRESS, _ADDRESS)
new_int = _function("PyLong_FromLongLong", _OBJECT, types.int64)
new_float = _function("PyFloat_FromDouble", _OBJECT, types.float64)
new_text = _function("PyUnicode_DecodeUTF8Stateful", _OBJECT, _ADDRESS, _SIZE, _ADDRESS, _ADDRESS)
to_text = _function("PyObject_Str", _OBJECT, _OBJECT)
parse_float = _function("PyOS_string_to_double", types.float64, _ADDRESS, _ADDRESS, _OBJECT)
release = _function("Py_DecRef", types.void, _OBJECT)
clear_error = _function("PyErr_Clear", types.void)


@_intrinsic
def new_word(context: Any) -> Any:
    """The address of a zeroed word on the stack, for a function to write into."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once_value(builder, cgutils.intp_t(0)), cgutils.intp_t)

    return _ADDRESS(), emit


@_intrinsic
def word_at(context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(builder.inttoptr(arguments[0], cgutils.intp_t.as_pointer()))

    return types.intp(_ADDRESS), emit


@_intrinsic
def bytes_at(context: Any, address: Any, size: Any) -> Any:
    """Memory as an array of bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, one = context.make_array(signature.return_type)(context, builder), cgutils.intp_t(1)
        data = builder.inttoptr(arguments[0], cgutils.voidptr_t)
        context.populate_array(
            array, data=data, shape=[arguments[1]], strides=[one], itemsize=one, meminfo=None
        )
        return array._getvalue()

    return types.uint8[::1](_ADDRESS, _SIZE), emit


_TYPE_OFFSET = object.__basicsize__ - 8  # an object's header ends in its type


@inlined
def type_of(item: int) -> int:
    return word_at(item + _TYPE_OFFSET)

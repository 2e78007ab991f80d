"""How to measure each field of `struct python_layout`, in the order of layout.h.

A field maps the minor version where its definition changes to a C expression. Before the first
of them it is absent.
"""

from __future__ import annotations

PRELUDE = r"""
#define Py_BUILD_CORE 1
#define NDEBUG 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <pycore_pystate.h>
#if PY_MINOR_VERSION >= 9
#include <pycore_interp.h>
#include <pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <pycore_interpframe.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <pycore_dict.h>
#include <pycore_frame.h>
#include <pycore_object.h>
#include <pycore_moduleobject.h>
#else
/* No installed header has it. */
struct _dictkeysobject {
    Py_ssize_t dk_refcnt, dk_size; void *dk_lookup; Py_ssize_t dk_usable, dk_nentries;
    char dk_indices[];
};
#endif

#if PY_MINOR_VERSION >= 11
#define Frame _PyInterpreterFrame
#else
#define Frame PyFrameObject
#endif
#ifdef Py_GIL_DISABLED
#define FREE_THREADED(value) (value)
#else
#define FREE_THREADED(value) (-1)
#endif

#define RUNTIME(field) offsetof(_PyRuntimeState, field)
#define INTERPRETER(field) offsetof(PyInterpreterState, field)
#define THREAD(field) offsetof(PyThreadState, field)
#define FRAME(field) offsetof(Frame, field)
#define CODE(field) offsetof(PyCodeObject, field)
#define TYPE(field) offsetof(PyTypeObject, field)
#define KEYS(field) offsetof(PyDictKeysObject, field)

/* See FROM_TABLE in layout.h. */
#define TABLE(entry) (-2 - (int)offsetof(_Py_DebugOffsets, entry))

/* The bits that a bit field takes in the first word of its group. */
#define MASK(type, group, field) ({ \
    static type object; unsigned word; \
    object.group.field = -1; memcpy(&word, &object.group, sizeof word); word; })
"""

ABSENT = "-1"

FIELDS: dict[str, dict[int, str]] = {
    "minor": {8: "PY_MINOR_VERSION"},
    "free_threaded": {8: "FREE_THREADED(1) > 0"},
    "runtime_initialized": {8: "RUNTIME(initialized)", 13: ABSENT},
    "runtime_interpreters": {
        8: "RUNTIME(interpreters.head)",
        13: "TABLE(runtime_state.interpreters_head)",
    },
    # These come before any pthread mutex, whose size varies by platform.
    "runtime_gil_locked": {8: "RUNTIME(ceval.gil.locked)", 12: ABSENT},
    "runtime_gil_holder": {8: "RUNTIME(ceval.gil.last_holder)", 12: ABSENT},
    "runtime_current_state": {
        8: "RUNTIME(gilstate.tstate_current) - 2 * sizeof(pthread_mutex_t)",
        10: ABSENT,
    },
    "runtime_gc": {8: "RUNTIME(gc)", 9: ABSENT},
    "interpreter_next": {8: "INTERPRETER(next)", 13: "TABLE(interpreter_state.next)"},
    "interpreter_id": {8: "INTERPRETER(id)", 13: "TABLE(interpreter_state.id)"},
    "interpreter_threads": {
        8: "INTERPRETER(tstate_head)",
        11: "INTERPRETER(threads.head)",
        13: "TABLE(interpreter_state.threads_head)",
    },
    "interpreter_modules": {
        8: "INTERPRETER(modules)",
        12: "INTERPRETER(imports.modules)",
        13: "TABLE(interpreter_state.imports_modules)",
    },
    "interpreter_gc": {9: "INTERPRETER(gc)", 13: "TABLE(interpreter_state.gc)"},
    "interpreter_gil": {12: "INTERPRETER(_gil)", 13: "TABLE(interpreter_state.gil_runtime_state)"},
    "interpreter_code_generation": {14: "TABLE(interpreter_state.code_object_generation)"},
    # Not in the table. It is only compared with a state's address, so a wrong one finds nothing.
    "gil_to_world_stopper": {
        13: "FREE_THREADED(INTERPRETER(stoptheworld.requester) - INTERPRETER(_gil)"
        " - 2 * sizeof(pthread_mutex_t))",
        15: ABSENT,
    },
    "gc_collecting": {
        8: "offsetof(struct _gc_runtime_state, collecting)",
        13: "TABLE(gc.collecting)",
    },
    "gc_frame": {15: "TABLE(gc.frame)"},
    "thread_previous": {8: "THREAD(prev)", 13: "TABLE(thread_state.prev)"},
    "thread_next": {8: "THREAD(next)", 13: "TABLE(thread_state.next)"},
    "thread_interpreter": {8: "THREAD(interp)", 13: "TABLE(thread_state.interp)"},
    "thread_frame": {8: "THREAD(frame)", 11: ABSENT, 13: "TABLE(thread_state.current_frame)"},
    "thread_cframe": {10: "THREAD(cframe)", 13: ABSENT},
    "thread_ident": {8: "THREAD(thread_id)", 13: "TABLE(thread_state.thread_id)"},
    "thread_tid": {11: "THREAD(native_thread_id)", 13: "TABLE(thread_state.native_thread_id)"},
    "thread_status": {12: "THREAD(_status)", 13: "TABLE(thread_state.status)"},
    "status_active": {12: "MASK(PyThreadState, _status, active)"},
    "cframe_frame": {11: "offsetof(_PyCFrame, current_frame)", 13: ABSENT},
    "cframe_previous": {
        10: "offsetof(CFrame, previous)",
        11: "offsetof(_PyCFrame, previous)",
        12: ABSENT,
    },
    "frame_previous": {
        8: "FRAME(f_back)",
        11: "FRAME(previous)",
        13: "TABLE(interpreter_frame.previous)",
    },
    "frame_code": {8: "FRAME(f_code)", 13: "TABLE(interpreter_frame.executable)"},
    "frame_function": {11: "FRAME(f_func)", 12: "FRAME(f_funcobj)"},
    "frame_instruction": {11: "FRAME(prev_instr)", 13: "TABLE(interpreter_frame.instr_ptr)"},
    "frame_lasti": {8: "FRAME(f_lasti)", 11: ABSENT},
    "lasti_unit": {8: "1", 10: "sizeof(_Py_CODEUNIT)", 11: ABSENT},
    "frame_state": {8: "FRAME(f_executing)", 10: "FRAME(f_state)", 11: ABSENT},
    "state_executing": {8: "1", 10: "FRAME_EXECUTING", 11: ABSENT},
    "frame_owner": {11: "FRAME(owner)", 13: "TABLE(interpreter_frame.owner)"},
    "frame_is_entry": {11: "FRAME(is_entry)", 12: ABSENT},
    "frame_stack_depth": {11: "FRAME(stacktop)", 14: ABSENT},
    "frame_stack_pointer": {14: "TABLE(interpreter_frame.stackpointer)"},
    "frame_bytecode_index": {14: "FREE_THREADED(TABLE(interpreter_frame.tlbc_index))"},
    "frame_locals": {
        8: "FRAME(f_localsplus)",
        11: "FRAME(localsplus)",
        13: "TABLE(interpreter_frame.localsplus)",
    },
    "reference_tags": {8: "0", 14: "3"},
    "object_type": {8: "offsetof(PyObject, ob_type)", 13: "TABLE(pyobject.ob_type)"},
    "object_size": {8: "offsetof(PyVarObject, ob_size)", 13: "TABLE(bytes_object.ob_size)"},
    "type_name": {8: "offsetof(PyTypeObject, tp_name)", 13: "TABLE(type_object.tp_name)"},
    "bytes_data": {8: "offsetof(PyBytesObject, ob_sval)", 13: "TABLE(bytes_object.ob_sval)"},
    "string_length": {8: "offsetof(PyASCIIObject, length)", 13: "TABLE(unicode_object.length)"},
    "string_state": {8: "offsetof(PyASCIIObject, state)", 13: "TABLE(unicode_object.state)"},
    "string_kind": {8: "MASK(PyASCIIObject, state, kind)"},
    "string_compact": {8: "MASK(PyASCIIObject, state, compact)"},
    "string_ascii": {8: "MASK(PyASCIIObject, state, ascii)"},
    "string_ascii_data": {
        8: "sizeof(PyASCIIObject)",
        13: "TABLE(unicode_object.asciiobject_size)",
    },
    "string_compact_data": {
        8: "sizeof(PyCompactUnicodeObject)",
        15: "TABLE(unicode_object.compactunicodeobject_size)",
    },
    "code_name": {8: "CODE(co_name)", 13: "TABLE(code_object.name)"},
    "code_qualified_name": {11: "CODE(co_qualname)", 13: "TABLE(code_object.qualname)"},
    "code_file": {8: "CODE(co_filename)", 13: "TABLE(code_object.filename)"},
    "code_first_line": {8: "CODE(co_firstlineno)", 13: "TABLE(code_object.firstlineno)"},
    "code_line_table": {
        8: "CODE(co_lnotab)",
        10: "CODE(co_linetable)",
        13: "TABLE(code_object.linetable)",
    },
    "code_version": {12: "CODE(co_version)"},
    "code_first_traceable": {11: "CODE(_co_firsttraceable)"},
    "code_bytecode": {11: "CODE(co_code_adaptive)", 13: "TABLE(code_object.co_code_adaptive)"},
    "code_bytecode_copies": {14: "FREE_THREADED(TABLE(code_object.co_tlbc))"},
    "code_flags": {8: "CODE(co_flags)"},
    "code_argument_count": {8: "CODE(co_argcount)", 13: "TABLE(code_object.argcount)"},
    "code_keyword_count": {8: "CODE(co_kwonlyargcount)"},
    "code_local_names": {
        8: "CODE(co_varnames)",
        11: "CODE(co_localsplusnames)",
        13: "TABLE(code_object.localsplusnames)",
    },
    "code_local_kinds": {11: "CODE(co_localspluskinds)", 13: "TABLE(code_object.localspluskinds)"},
    "code_cell_names": {8: "CODE(co_cellvars)", 11: ABSENT},
    "code_free_names": {8: "CODE(co_freevars)", 11: ABSENT},
    "object_header": {8: "sizeof(PyObject)", 13: "TABLE(pyobject.size)"},
    "managed_dict_before": {11: "3 * sizeof(void *)", 13: "-MANAGED_DICT_OFFSET"},
    "managed_values_before": {11: "4 * sizeof(void *)", 12: "3 * sizeof(void *)", 13: ABSENT},
    "type_flags": {8: "TYPE(tp_flags)", 13: "TABLE(type_object.tp_flags)"},
    "type_basic_size": {8: "TYPE(tp_basicsize)", 15: "TABLE(type_object.tp_basicsize)"},
    "type_dict_offset": {8: "TYPE(tp_dictoffset)", 15: "TABLE(type_object.tp_dictoffset)"},
    "type_base": {8: "TYPE(tp_base)"},
    "type_members": {8: "TYPE(tp_members)"},
    "type_shared_keys": {
        11: "offsetof(PyHeapTypeObject, ht_cached_keys)",
        15: "TABLE(heap_type_object.ht_cached_keys)",
    },
    "module_state": {11: "offsetof(PyModuleObject, md_state)"},
    "dict_keys": {8: "offsetof(PyDictObject, ma_keys)", 13: "TABLE(dict_object.ma_keys)"},
    "dict_values": {8: "offsetof(PyDictObject, ma_values)", 13: "TABLE(dict_object.ma_values)"},
    "keys_size": {8: "KEYS(dk_size)", 11: "KEYS(dk_log2_size)"},
    "keys_kind": {11: "KEYS(dk_kind)"},
    "keys_count": {8: "KEYS(dk_nentries)"},
    "keys_indexes": {8: "KEYS(dk_indices)"},
    "values_items": {8: "0", 11: "offsetof(PyDictValues, values)"},
    "values_capacity": {13: "offsetof(PyDictValues, capacity)"},
    "values_valid": {13: "offsetof(PyDictValues, valid)"},
    "set_mask": {8: "offsetof(PySetObject, mask)", 14: "TABLE(set_object.mask)"},
    "set_table": {8: "offsetof(PySetObject, table)", 14: "TABLE(set_object.table)"},
    "tuple_items": {8: "offsetof(PyTupleObject, ob_item)", 13: "TABLE(tuple_object.ob_item)"},
    "list_items": {8: "offsetof(PyListObject, ob_item)", 13: "TABLE(list_object.ob_item)"},
    "float_value": {8: "offsetof(PyFloatObject, ob_fval)", 13: "TABLE(float_object.ob_fval)"},
    "integer_tag": {
        12: "offsetof(PyLongObject, long_value.lv_tag)",
        13: "TABLE(long_object.lv_tag)",
    },
    "integer_digits": {
        8: "offsetof(PyLongObject, ob_digit)",
        12: "offsetof(PyLongObject, long_value.ob_digit)",
        13: "TABLE(long_object.ob_digit)",
    },
    "cell_contents": {8: "offsetof(PyCellObject, ob_ref)"},
    "weak_referent": {8: "offsetof(PyWeakReference, wr_object)"},
    "generator_state": {
        11: "offsetof(PyGenObject, gi_frame_state)",
        14: "TABLE(gen_object.gi_frame_state)",
    },
    "generator_frame": {11: "offsetof(PyGenObject, gi_iframe)", 14: "TABLE(gen_object.gi_iframe)"},
    "generator_created": {11: "(uint8_t)FRAME_CREATED"},
    "generator_executing": {11: "FRAME_EXECUTING"},
    "generator_awaited_depth": {11: "1", 15: "2"},
}

/*
 * Where one build of CPython keeps what we read. All knowledge of versions starts here.
 *
 * scripts/python_layouts.py measures each field in real headers and writes layout_tables.c. From
 * 3.13 an interpreter carries a table of its own offsets, and a field that it lists is taken from
 * there, since such fields move between patch releases. The table has no names, so what we keep
 * for those fields is their position in it.
 */
#pragma once

#include "base/error.h"
#include "target/memory.h"

#define PYTHON_TABLE_COOKIE "xdebugpy"

/* Fields are offsets in bytes unless noted, and -1 where a version lacks them. */
struct python_layout {
    int32_t minor;
    int32_t free_threaded;

    int32_t runtime_initialized;
    int32_t runtime_interpreters;
    int32_t runtime_gil_locked; /* Later versions have thread_status. */
    int32_t runtime_gil_holder;
    int32_t runtime_current_state; /* Less two pthread mutexes. Later versions have a cframe. */
    int32_t runtime_gc;            /* Later versions have interpreter_gc. */

    int32_t interpreter_next;
    int32_t interpreter_id;
    int32_t interpreter_threads;
    int32_t interpreter_modules;
    int32_t interpreter_gc;
    int32_t interpreter_gil;
    int32_t interpreter_code_generation; /* Rises whenever a code object is freed. */
    int32_t gil_to_world_stopper;        /* To the thread that stopped all, less two mutexes. */
    int32_t gc_collecting;
    int32_t gc_frame;

    int32_t thread_previous;
    int32_t thread_next;
    int32_t thread_interpreter;
    int32_t thread_frame;
    int32_t thread_cframe;
    int32_t thread_ident; /* The pthread_t. */
    int32_t thread_tid;
    int32_t thread_status;
    int32_t status_active; /* A mask. */
    int32_t cframe_frame;
    int32_t cframe_previous; /* Where nothing else of a call is on the C stack. */

    int32_t frame_previous;
    int32_t frame_code;
    int32_t frame_function;
    int32_t frame_instruction; /* A pointer into the bytecode. */
    int32_t frame_lasti;       /* Or an index, of `lasti_unit` bytes. */
    int32_t lasti_unit;
    int32_t frame_state;
    int32_t state_executing; /* A value of frame_state's first byte. */
    int32_t frame_owner;
    int32_t frame_is_entry;
    int32_t frame_stack_depth;   /* The saved top of the value stack, as an index in the locals, */
    int32_t frame_stack_pointer; /* or as a pointer. */
    int32_t frame_bytecode_index;
    int32_t frame_locals;
    int32_t reference_tags; /* A mask: the bits of a frame's references that are not the address. */

    int32_t object_type;
    int32_t object_size; /* ob_size */
    int32_t type_name;
    int32_t bytes_data;
    int32_t string_length;
    int32_t string_state;
    int32_t string_kind;    /* A mask of the state. */
    int32_t string_compact; /* A mask. */
    int32_t string_ascii;   /* A mask. */
    int32_t string_ascii_data;
    int32_t string_compact_data; /* Or, in a string that is not compact, a pointer to the data. */

    int32_t code_name;
    int32_t code_qualified_name;
    int32_t code_file;
    int32_t code_first_line;
    int32_t code_line_table;
    int32_t code_version; /* Unique to the object within its interpreter. */
    int32_t code_first_traceable;
    int32_t code_bytecode;
    int32_t code_bytecode_copies; /* Thread-local ones: a count, then pointers. */
    int32_t code_flags;
    int32_t code_argument_count;
    int32_t code_keyword_count;
    int32_t code_local_names;
    int32_t code_local_kinds; /* Earlier versions name cells and free variables apart. */
    int32_t code_cell_names;
    int32_t code_free_names;

    int32_t object_header;         /* A size. */
    int32_t managed_dict_before;   /* A distance back from the object. */
    int32_t managed_values_before; /* Likewise. Where the two are equal, bit 0 marks values. */
    int32_t type_flags;
    int32_t type_basic_size;
    int32_t type_dict_offset;
    int32_t type_base;
    int32_t type_members;
    int32_t type_shared_keys;
    int32_t module_state;

    int32_t dict_keys;
    int32_t dict_values;
    int32_t keys_size; /* Where there is keys_kind: one byte, its logarithm. */
    int32_t keys_kind;
    int32_t keys_count;
    int32_t keys_indexes;
    int32_t values_items;
    int32_t values_capacity;
    int32_t values_valid;

    int32_t set_mask;
    int32_t set_table;
    int32_t tuple_items;
    int32_t list_items;
    int32_t float_value;
    int32_t integer_tag; /* Earlier versions keep sign and length in object_size. */
    int32_t integer_digits;
    int32_t cell_contents;
    int32_t weak_referent;

    int32_t generator_state; /* Coroutines and asynchronous generators are laid out alike. */
    int32_t generator_frame;
    int32_t generator_created;       /* A value of the state's byte. The suspended states follow, */
    int32_t generator_executing;     /* then this one, then the finished ones. */
    int32_t generator_awaited_depth; /* How far down the value stack the awaited object is. */
};

/* Values of frame_owner. */
enum {
    PYTHON_OWNED_BY_THREAD = 0,
    PYTHON_OWNED_BY_GENERATOR = 1,
    PYTHON_OWNED_BY_SHIM = 3, /* And above: a frame on the C stack that runs no Python code. */
    PYTHON_OWNER_LIMIT = 4,
};

/* In python_layout_tables, a field whose value is at `position` in the interpreter's own table. */
#define FROM_TABLE(position) (-2 - (position))

extern const struct python_layout python_layout_tables[];
extern const size_t python_layout_table_count;

/*
 * Fills in the layout of the interpreter whose _PyRuntime is at `runtime`. `version` is its
 * PY_VERSION_HEX. Fails, with the reason, for a version or a build that we do not know.
 */
MUST_CHECK bool python_layout_load(struct python_layout *layout, const struct memory *memory,
                                   uint64_t runtime, uint32_t version, struct error *error);

/* "3.12.3", "3.15.0rc2". */
void python_version_text(uint32_t version, char *text, size_t size);

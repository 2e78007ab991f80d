#include "runtime/join.h"

#include "base/text.h"

#define EVALUATOR "_PyEval_EvalFrameDefault"

enum region {
    ABOVE_PYTHON,
    AMID_PYTHON,
    BELOW_PYTHON,
};

struct weave {
    const struct join *join;
    struct tables *tables;
    size_t left; /* The native frames that are not placed yet: those with a lower index. */
    enum region region;
    bool owes_marker; /* For a cut. */
};

uint64_t native_stack_top(const struct native_stack *stack)
{
    const uint64_t root_frame_size = 256;
    return stack->is_whole ? stack->frames[stack->count - 1].top + root_frame_size : 0;
}

static const char *name_of(const struct tables *tables, frame_id frame)
{
    return tables_string(tables, tables->frames.items[frame].name);
}

static bool starts_with_any(const char *text, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (text_starts_with(text, *prefixes))
            return true;
    return false;
}

static bool is_interpreter(const struct join *join, const struct native_module *module)
{
    for (size_t i = 0; join->runtime && module && i < module->image.writable_count; i++)
        if (join->runtime->address - module->image.writable[i].start <
            module->image.writable[i].length)
            return true;
    return false;
}

/* Below the last Python frame, the interpreter's functions are the work itself, but for these. */
static bool passes_on_calls(const char *name)
{
    static const char *const prefixes[] = {"_PyEval_",
                                           "PyEval_Eval",
                                           "_TAIL_CALL_",
                                           "PyObject_Call",
                                           "_PyObject_Call",
                                           "PyObject_Vectorcall",
                                           "_PyObject_Vectorcall",
                                           "_PyObject_MakeTpCall",
                                           "_PyObject_FastCall",
                                           "PyVectorcall_",
                                           "_PyVectorcall_",
                                           "_PyFunction_Vectorcall",
                                           "PyCFunction_Call",
                                           "cfunction_",
                                           "object_vacall",
                                           "method_vectorcall",
                                           "wrapper_call",
                                           "wrapperdescr_call",
                                           "call_function",
                                           "do_call_core",
                                           "function_code_fastcall",
                                           "_Py_Vector",
                                           "_Py_BuiltinCall",
                                           "_PyCallMethodDescriptor",
                                           "_Py_CallBuiltin",
                                           NULL};
    return starts_with_any(name, prefixes);
}

static bool is_plumbing(const struct weave *weave, struct native_place place, bool is_leaf)
{
    static const char *const starters[] = {"libc.", "libc-", "libpthread", "ld-musl", NULL};
    if (weave->join->shows_plumbing)
        return false;
    /* The trampolines of `python -X perf` only repeat the Python frames. */
    if (!place.module)
        return !is_leaf && text_starts_with(name_of(weave->tables, place.frames[0]), "py::");
    if (weave->region == ABOVE_PYTHON)
        return is_interpreter(weave->join, place.module) ||
               starts_with_any(text_base_name(place.module->path), starters) ||
               strcmp(name_of(weave->tables, place.frames[0]), "_start") == 0;
    if (!is_interpreter(weave->join, place.module))
        return false;
    return weave->region == AMID_PYTHON ||
           (place.has_symbol ? passes_on_calls(name_of(weave->tables, place.frames[0])) : !is_leaf);
}

static stack_id pay_marker(struct weave *weave, stack_id node)
{
    if (weave->owes_marker)
        node = tables_add_stack(weave->tables, node,
                                tables_add_marker(weave->tables, MARKER_NATIVE_MISSING));
    weave->owes_marker = false;
    return node;
}

/* Adds the native frames down to the one at `last`. */
static stack_id add_native(struct weave *weave, stack_id node, size_t last)
{
    const struct join *join = weave->join;
    /* A cut among the frames that start the interpreter hides nothing that would be shown. */
    if (weave->region != ABOVE_PYTHON)
        node = pay_marker(weave, node);
    while (weave->left > last) {
        struct native_place place =
            native_name(join->context, join->space, join->native.frames[--weave->left].address);
        if (is_plumbing(weave, place, !weave->left))
            continue;
        node = pay_marker(weave, node);
        bool filters = !join->shows_plumbing && is_interpreter(join, place.module);
        for (size_t i = 0; i < place.count; i++)
            if (!filters || !passes_on_calls(name_of(weave->tables, place.frames[i])))
                node = tables_add_stack(weave->tables, node, place.frames[i]);
    }
    weave->owes_marker = false;
    return node;
}

static stack_id enter_python(void *context, stack_id node, const struct python_frame *entry)
{
    struct weave *weave = context;
    const struct native_frame *frames = weave->join->native.frames;
    size_t host = entry->anchor ? weave->left : 0;
    while (host && entry->anchor < frames[host - 1].bottom)
        host--;
    if (host && entry->anchor < frames[host - 1].top) {
        /* The evaluator's own frame is what the Python frames stand for. */
        node = add_native(weave, node, weave->join->shows_plumbing ? host - 1 : host);
        weave->left = host - 1;
    }
    weave->region = AMID_PYTHON;
    return node;
}

static bool is_evaluator(const struct join *join, const struct tables *tables, size_t index)
{
    struct native_place place =
        native_name(join->context, join->space, join->native.frames[index].address);
    return is_interpreter(join, place.module) &&
           strcmp(name_of(tables, place.frames[0]), EVALUATOR) == 0;
}

/* What lies below the interpreter's innermost frame is below every Python frame too. */
static size_t count_below_interpreter(const struct join *join)
{
    size_t count = 0;
    for (bool reached = false; !reached && count < join->native.count; count++) {
        uint64_t address = join->native.frames[count].address;
        reached = is_interpreter(join, native_name(join->context, join->space, address).module);
    }
    return count;
}

/*
 * Each frame has an evaluator of its own, though the innermost may not have linked its frame yet.
 * Fails if some have no name, as the cold part of a stripped one does not.
 */
static bool anchor_by_name(const struct join *join, const struct tables *tables,
                           struct python_stack *python)
{
    size_t evaluators = 0;
    size_t entries = 0;
    for (size_t i = 0; i < join->native.count; i++)
        evaluators += is_evaluator(join, tables, i);
    for (size_t i = 0; i < python->count; i++)
        entries += (python->frames[i].flags & PYTHON_FRAME_ENTRY) != 0;
    bool is_whole = join->native.is_whole && !python->cut;
    bool has_spare = is_whole && evaluators == entries + 1;
    if (is_whole && evaluators != entries + has_spare)
        return false;

    struct python_frame *frame = python->frames;
    for (size_t i = 0; i < join->native.count && entries; i++) {
        if (!is_evaluator(join, tables, i))
            continue;
        if (has_spare) {
            has_spare = false;
            continue;
        }
        while (!(frame->flags & PYTHON_FRAME_ENTRY))
            frame++;
        frame++->anchor = join->native.frames[i].bottom;
        entries--;
    }
    return true;
}

stack_id join_stacks(const struct join *join, struct python_naming_request *request,
                     struct python_stack *python)
{
    struct weave weave = {join, request->tables, join->native.count, ABOVE_PYTHON,
                          !join->native.is_whole};
    if (!python->count) {
        /* A thread that calls back into Python can get a state and lose it between two looks. */
        for (size_t i = 0; join->runtime && !request->root && i < join->native.count; i++)
            if (is_evaluator(join, request->tables, i))
                request->root = tables_add_stack(
                    request->tables, 0, tables_add_marker(request->tables, MARKER_PYTHON_MISSING));
        struct join bare = *join;
        bare.shows_plumbing = true;
        weave.join = &bare;
        weave.region = BELOW_PYTHON;
        return add_native(&weave, request->root, 0);
    }
    if (!python->has_anchors && !anchor_by_name(join, request->tables, python)) {
        weave.left = count_below_interpreter(join);
        weave.owes_marker = true;
    }
    request->before_entry = enter_python;
    request->context = &weave;
    stack_id node = python_name_stack(request, python);
    request->context = NULL;
    weave.region = BELOW_PYTHON;
    return add_native(&weave, node, 0);
}

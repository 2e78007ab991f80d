#include "runtime/python/locals.h"

#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"
#include "runtime/python/values.h"

enum {
    VARIABLE_LIMIT = 4096,
    NAME_LIMIT = 256,
    FLAG_VARARGS = 0x4,
    FLAG_VARKEYWORDS = 0x8,
    KIND_CELL_OR_FREE = 0x40 | 0x80,
    INTEGER_TAG = 3,
    INTEGER_SHIFT = 2,
};

struct variable {
    uint64_t name;
    uint64_t slot; /* Its place in the frame. */
    bool in_cell;

    uint64_t reference; /* As it is in the slot, */
    uint64_t cell_slot; /* and, if that leads to a cell, */
    uint64_t value;     /* what is in there. */
};

typedef VECTOR(struct variable) variable_list;

void python_locals_deinit(python_local_list *locals)
{
    VECTOR_EACH (local, locals) {
        free(local->name);
        free(local->value);
    }
    VECTOR_DEINIT(locals);
}

/* Before 3.11 an argument that is also a cell has two slots, of which the cell's is in use. */
static void add_variable(variable_list *variables, struct variable variable)
{
    for (size_t i = 0; variable.in_cell && i < variables->count; i++) {
        if (variables->items[i].name == variable.name && !variables->items[i].in_cell) {
            variables->items[i] = variable;
            return;
        }
    }
    VECTOR_PUSH(variables, variable);
}

static void list_variables(const struct python_objects *objects, uint64_t code,
                           variable_list *variables)
{
    const struct python_layout *layout = &objects->runtime.layout;
    const int32_t tuples[] = {layout->code_local_names, layout->code_cell_names,
                              layout->code_free_names};
    uint64_t kinds = python_pointer(objects, code, layout->code_local_kinds);
    uint64_t slot = 0;
    for (size_t t = 0; t < ARRAY_LENGTH(tuples); t++) {
        uint64_t names = 0;
        uint64_t count = 0;
        if (!python_sequence_locate(objects, python_pointer(objects, code, tuples[t]), &names,
                                    &count))
            return;
        for (uint64_t i = 0; i < count && slot < VARIABLE_LIMIT; i++) {
            struct variable variable = {python_pointer(objects, names + i * 8, 0), slot++, t > 0};
            if (!kinds) {
                add_variable(variables, variable);
                continue;
            }
            variable.in_cell =
                python_field(objects, kinds + i, layout->bytes_data, 1) & KIND_CELL_OR_FREE;
            VECTOR_PUSH(variables, variable);
        }
    }
}

static size_t count_arguments(const struct python_objects *objects, uint64_t code)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t flags = python_field(objects, code, layout->code_flags, 4);
    return python_field(objects, code, layout->code_argument_count, 4) +
           python_field(objects, code, layout->code_keyword_count, 4) + !!(flags & FLAG_VARARGS) +
           !!(flags & FLAG_VARKEYWORDS);
}

static bool is_bare_integer(const struct python_layout *layout, uint64_t reference)
{
    return layout->reference_tags && (reference & INTEGER_TAG) == INTEGER_TAG;
}

static void follow(const struct python_objects *objects, uint64_t slots, struct variable *variable)
{
    const struct python_layout *layout = &objects->runtime.layout;
    variable->reference = python_pointer(objects, slots + variable->slot * 8, 0);
    if (is_bare_integer(layout, variable->reference))
        return;
    variable->value = variable->reference & ~(uint64_t)layout->reference_tags;
    /* An argument is put into its cell only by the function's first instructions. */
    char type[PYTHON_TYPE_NAME_SIZE];
    if (variable->in_cell && variable->value &&
        (!python_type_name(objects, python_type_of(objects, variable->value), type) ||
         strcmp(type, "cell") == 0)) {
        variable->cell_slot = variable->value + layout->cell_contents;
        variable->value = python_pointer(objects, variable->cell_slot, 0);
    }
}

static bool describe(const struct python_objects *objects, const struct variable *variable,
                     size_t limit, struct python_local *local)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (is_bare_integer(&objects->runtime.layout, variable->reference))
        buffer_format(&text, "%" PRId64, (int64_t)variable->reference >> INTEGER_SHIFT);
    else if (variable->value)
        python_value_describe(objects, variable->value, limit, &text);
    else
        return false;
    local->value = heap_copy_string(buffer_string(&text));
    local->address = variable->value;
    buffer_truncate(&text, 0);
    bool named = python_string_read(&objects->runtime, variable->name, NAME_LIMIT, &text);
    local->name = heap_copy_string(named ? buffer_string(&text) : PYTHON_VALUE_UNKNOWN);
    return true;
}

static void disown(struct python_local *local)
{
    free(local->value);
    local->value = heap_copy_string(PYTHON_VALUE_UNKNOWN);
}

/* Once a variable has let go of an object, what was read there may belong to any other. */
static void disown_changed(const struct python_objects *objects, const struct python_frame *frame,
                           const variable_list *variables, struct python_local *locals)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t slot_count = 0;
    VECTOR_EACH (variable, variables)
        slot_count = MAX(slot_count, variable->slot + 1);
    SCOPED_FREE uint64_t *slots = heap_allocate(slot_count, sizeof *slots);
    uint64_t code = 0;
    struct memory_range ranges[] = {
        {frame->address + layout->frame_locals, slot_count * sizeof *slots, slots, 0},
        {frame->address + layout->frame_code, sizeof code, &code, 0},
    };
    memory_gather(objects->live, ranges, ARRAY_LENGTH(ranges));
    bool same_call = (code & ~(uint64_t)layout->reference_tags) == frame->code;
    for (size_t i = 0; i < variables->count; i++) {
        const struct variable *variable = &variables->items[i];
        if (same_call && slots[variable->slot] == variable->reference &&
            (!variable->cell_slot ||
             memory_pointer(objects->live, variable->cell_slot) == variable->value))
            continue;
        disown(&locals[i]);
    }
}

void python_locals_read(const struct python_objects *objects, const struct python_frame *frame,
                        size_t limit, python_local_list *locals)
{
    variable_list variables = {0};
    list_variables(objects, frame->code, &variables);
    size_t arguments = count_arguments(objects, frame->code);
    size_t bound = 0;
    for (size_t i = 0; i < variables.count; i++) {
        struct python_local local = {.argument = i < arguments};
        follow(objects, frame->address + objects->runtime.layout.frame_locals, &variables.items[i]);
        if (describe(objects, &variables.items[i], limit, &local)) {
            VECTOR_PUSH(locals, local);
            variables.items[bound++] = variables.items[i];
        }
    }
    variables.count = bound;
    if (bound)
        disown_changed(objects, frame, &variables, locals->items + locals->count - bound);
    VECTOR_DEINIT(&variables);
}

void python_locals_confirm(const struct python_objects *objects, const struct python_frame *frame,
                           size_t limit, python_local_list *locals)
{
    SCOPED(python_locals_deinit) python_local_list again = {0};
    if (locals->count)
        python_locals_read(objects, frame, limit, &again);
    VECTOR_EACH (local, locals) {
        bool same = false;
        VECTOR_EACH (other, &again)
            same = same ||
                   (other->address == local->address && strcmp(other->name, local->name) == 0 &&
                    strcmp(other->value, local->value) == 0);
        if (!same)
            disown(local);
    }
}

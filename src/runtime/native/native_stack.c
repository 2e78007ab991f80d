#include "runtime/native/native_stack.h"

#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/native/rule_cache.h"
#include "runtime/native/stack_scan.h"

enum {
    DEPTH_LIMIT = 4096,
    NAMED_LIMIT = 1 << 16, /* Addresses. Past it the cache starts again. */
    HAS_SYMBOL = 1 << 8,   /* In the first word of a place, above the count of its frames. */
};

struct native_context {
    struct tables *tables;
    struct symbol_store *symbols;
    struct rule_cache *rules;
    bool gave_stopgap;

    struct map named; /* To an index in `places`, plus 1. */
    VECTOR(uint32_t) places;

    struct native_frame frames[DEPTH_LIMIT];
};

struct native_context *native_context_create(struct tables *tables)
{
    struct native_context *context = heap_allocate(1, sizeof *context);
    context->tables = tables;
    context->symbols = symbol_store_create();
    context->rules = rule_cache_create();
    return context;
}

void native_context_destroy(struct native_context *context)
{
    if (!context)
        return;
    symbol_store_destroy(context->symbols);
    rule_cache_destroy(context->rules);
    map_deinit(&context->named);
    VECTOR_DEINIT(&context->places);
    free(context);
}

void native_context_limit_patience(struct native_context *context, uint64_t nanoseconds)
{
    symbol_store_limit_patience(context->symbols, nanoseconds);
}

void native_context_skip_dwarf(struct native_context *context)
{
    symbol_store_skip_dwarf(context->symbols);
}

bool native_context_gave_stopgap(struct native_context *context)
{
    bool gave = context->gave_stopgap;
    context->gave_stopgap = false;
    return gave;
}

void native_context_forget_names(struct native_context *context)
{
    map_clear(&context->named);
    context->places.count = 0;
}

struct unwinder native_begin_unwinding(struct native_context *context, struct address_space *space,
                                       const struct native_copy *copy)
{
    return (struct unwinder){copy->stack_address, (const uint8_t *)copy->stack.data,
                             copy->stack.length, rule_cache_open(context->rules, space)};
}

bool native_end_unwinding(struct native_context *context, const struct native_copy *copy)
{
    return rule_cache_close(context->rules, copy->time);
}

struct native_stack native_unwind(struct native_context *context, struct address_space *space,
                                  const struct native_copy *copy)
{
    if (!copy->is_taken)
        return (struct native_stack){0};
    struct unwinder unwinder = native_begin_unwinding(context, space, copy);
    struct unwinding found = {copy->registers, true, context->frames, .room = DEPTH_LIMIT};
    enum unwind_end end = unwind(&unwinder, &found);
    uint64_t last = found.frames[found.count - 1].address;
    if (end == UNWIND_NO_RULE && !address_space_find(space, last)) {
        found.count--; /* A return address outside all code is no frame. */
    } else if (end == UNWIND_NO_RULE || end == UNWIND_NO_REGISTER) {
        struct stack_scan scan = {&unwinder, &space->process->memory};
        if (end == UNWIND_NO_REGISTER)
            scan.function = rule_cache_function(context->rules, space, last);
        end = stack_scan(scan, end, &found) ? UNWIND_ROOT : end;
    }
    /* Nothing tells whether a library was replaced before the copy, or after. */
    if (!native_end_unwinding(context, copy))
        return (struct native_stack){0};
    return (struct native_stack){found.frames, found.count, end == UNWIND_ROOT};
}

static void add_frame(struct native_context *context, const char *module,
                      const struct symbol_place *place)
{
    struct tables *tables = context->tables;
    struct frame frame = {.kind = FRAME_NATIVE, .flags = place->inlined ? FRAME_INLINED : 0};
    frame.name = tables_add_string(tables, place->name);
    frame.module = tables_add_string(tables, module);
    if (place->file) {
        frame.file = tables_add_string(tables, place->file);
        frame.short_file = tables_add_string(tables, text_base_name(place->file));
        frame.line = place->line;
        frame.first_line = place->first_line;
    }
    VECTOR_PUSH(&context->places, tables_add_frame(tables, frame));
}

/* Returns whether it may be kept. */
static bool add_place(struct native_context *context, struct address_space *space,
                      struct code_module *code, uint64_t address)
{
    const struct native_module *module = &code->module;
    struct symbol_place places[SYMBOL_PLACE_LIMIT];
    uint64_t offset = address - module->image.bias;
    bool is_final = true;
    size_t count = symbol_file_lookup(code->symbols, offset, places, &is_final);
    context->gave_stopgap |= !is_final;
    VECTOR_PUSH(&context->places, count ? (uint32_t)count | HAS_SYMBOL : 1);
    for (size_t i = count; i-- > 0;)
        add_frame(context, module->path, &places[i]);
    if (!count) {
        /* So that a function is one frame, wherever in it the samples fall. */
        uint64_t start = rule_cache_function(context->rules, space, address);
        offset = start ? start - module->image.bias : offset;
        SCOPED_FREE char *name = heap_format("%s+0x%" PRIx64, text_base_name(module->path), offset);
        add_frame(context, module->path, &(struct symbol_place){name});
    }
    return is_final;
}

/* Generated code is replaced at will, so its names are not kept. CPython's trampolines are not. */
static bool add_generated_place(struct native_context *context, struct address_space *space,
                                uint64_t address)
{
    const char *name = perf_map_lookup(&space->perf_map, space->process, address);
    VECTOR_PUSH(&context->places, name ? 1 | HAS_SYMBOL : 1);
    add_frame(context, "", &(struct symbol_place){name ? name : "<generated code>"});
    return !name || text_starts_with(name, "py::");
}

struct native_place native_name(struct native_context *context, struct address_space *space,
                                uint64_t address)
{
    if (context->places.count > NAMED_LIMIT)
        native_context_forget_names(context);
    const struct code_region *region = address_space_find(space, address);
    struct code_module *module = region ? region->module : NULL;
    if (module && !module->symbols)
        module->symbols = symbol_file_acquire(context->symbols, space->process, &module->module);
    uint64_t key = module   ? symbol_file_key(module->symbols, address - module->module.image.bias)
                   : region ? code_region_key(region, address)
                            : 0;
    uint32_t number = map_get(&context->named, key);
    if (!number) {
        number = (uint32_t)context->places.count + 1;
        if (module ? add_place(context, space, module, address)
                   : add_generated_place(context, space, address) && key)
            map_set(&context->named, key, number);
    }
    const uint32_t *place = &context->places.items[number - 1];
    return (struct native_place){place + 1, *place & (HAS_SYMBOL - 1), *place & HAS_SYMBOL,
                                 module ? &module->module : NULL};
}

#include "runtime/native/native_stack.h"

#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/native/eh_frame.h"
#include "target/block_cache.h"

enum {
    DEPTH_LIMIT = 4096,
    RULE_SLOT_BITS = 12,
    CACHED_PAGES = 64,
    NAMED_LIMIT = 1 << 16, /* Addresses. Past it the cache starts again. */
    OFFSET_BITS = 36,      /* In a key, below the module's serial. */
    HAS_SYMBOL = 1 << 8,   /* In the first word of a place, above the count of its frames. */
};

struct rule_slot {
    uint64_t key;
    bool has_rule;
    struct unwind_rule rule;
};

struct native_context {
    struct tables *tables;
    struct symbol_store *symbols;
    struct address_space *space; /* The one being unwound. */

    struct block_cache pages; /* Of unwind tables, which do not change while a module is there. */
    uint32_t newest_serial;   /* A newer module may lie where those pages were read. */
    struct buffer scratch;

    struct map named; /* To an index in `places`, plus 1. */
    VECTOR(uint32_t) places;

    struct native_frame frames[DEPTH_LIMIT];
    struct rule_slot rules[1 << RULE_SLOT_BITS]; /* Resident only as far as it is used. */
};

struct native_context *native_context_create(struct tables *tables)
{
    struct native_context *context = heap_allocate(1, sizeof *context);
    context->tables = tables;
    context->symbols = symbol_store_create();
    block_cache_init(&context->pages, MEMORY_PAGE, CACHED_PAGES);
    return context;
}

void native_context_destroy(struct native_context *context)
{
    if (!context)
        return;
    symbol_store_destroy(context->symbols);
    block_cache_deinit(&context->pages);
    buffer_deinit(&context->scratch);
    map_deinit(&context->named);
    VECTOR_DEINIT(&context->places);
    free(context);
}

void native_context_forget_names(struct native_context *context)
{
    map_clear(&context->named);
    context->places.count = 0;
}

static uint64_t key_of(const struct code_module *module, uint64_t address)
{
    return ((uint64_t)module->serial << OFFSET_BITS) + (address - module->module.base);
}

static const struct unwind_rule *find_rule(void *argument, uint64_t address)
{
    struct native_context *context = argument;
    const struct code_region *region = address_space_find(context->space, address);
    if (!region || !region->module)
        return NULL;
    uint64_t key = key_of(region->module, address);
    struct rule_slot *slot = &context->rules[key * 0x9e3779b97f4a7c15U >> (64 - RULE_SLOT_BITS)];
    if (slot->key != key) {
        const struct memory *memory = &context->space->process->memory;
        if (context->pages.source != memory || region->module->serial > context->newest_serial)
            block_cache_reset(&context->pages, memory);
        context->newest_serial = MAX(context->newest_serial, region->module->serial);
        slot->key = key;
        slot->has_rule =
            eh_frame_find_rule(&context->pages.memory, region->module->module.image.unwind_index,
                               address, &context->scratch, &slot->rule);
    }
    return slot->has_rule ? &slot->rule : NULL;
}

struct native_stack native_unwind(struct native_context *context, struct address_space *space,
                                  const struct native_copy *copy)
{
    struct unwinder unwinder = {copy->stack_address, (const uint8_t *)copy->stack.data,
                                copy->stack.length, context, find_rule};
    if (!copy->is_taken)
        return (struct native_stack){0};
    context->space = space;
    size_t count = DEPTH_LIMIT;
    enum unwind_end end = unwind(&unwinder, copy->registers, context->frames, &count);
    /* A return address outside all code is no frame. */
    if (end == UNWIND_NO_RULE && !address_space_find(space, context->frames[count - 1].address))
        count--;
    /* Nothing tells whether a library was replaced before the copy, or after. */
    if (!address_space_check(space))
        return (struct native_stack){0};
    return (struct native_stack){context->frames, count, end == UNWIND_ROOT};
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

static void add_place(struct native_context *context, struct address_space *space,
                      struct code_module *code, uint64_t address)
{
    const struct native_module *module = &code->module;
    if (!code->symbols)
        code->symbols = symbol_file_acquire(context->symbols, space->process, module);
    struct symbol_place places[SYMBOL_PLACE_LIMIT];
    uint64_t offset = address - module->image.bias;
    size_t count = symbol_file_lookup(code->symbols, offset, places);
    VECTOR_PUSH(&context->places, count ? (uint32_t)count | HAS_SYMBOL : 1);
    for (size_t i = count; i-- > 0;)
        add_frame(context, module->path, &places[i]);
    if (!count) {
        SCOPED_FREE char *name = heap_format("%s+0x%" PRIx64, text_base_name(module->path), offset);
        add_frame(context, module->path, &(struct symbol_place){name});
    }
}

struct native_place native_name(struct native_context *context, struct address_space *space,
                                uint64_t address)
{
    if (context->places.count > NAMED_LIMIT)
        native_context_forget_names(context);
    const struct code_region *region = address_space_find(space, address);
    struct code_module *module = region ? region->module : NULL;
    uint32_t number = module ? map_get(&context->named, key_of(module, address)) : 0;
    if (!number) {
        number = (uint32_t)context->places.count + 1;
        if (module) {
            map_set(&context->named, key_of(module, address), number);
            add_place(context, space, module, address);
        } else {
            /* Generated code is replaced at will, so its names are not kept. */
            const char *name = perf_map_lookup(&space->perf_map, space->process, address);
            VECTOR_PUSH(&context->places, name ? 1 | HAS_SYMBOL : 1);
            add_frame(context, "", &(struct symbol_place){name ? name : "<generated code>"});
        }
    }
    const uint32_t *place = &context->places.items[number - 1];
    return (struct native_place){place + 1, *place & (HAS_SYMBOL - 1), *place & HAS_SYMBOL,
                                 module ? &module->module : NULL};
}

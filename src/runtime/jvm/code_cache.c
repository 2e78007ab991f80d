#include "runtime/jvm/code_cache.h"

#include "base/clock.h"
#include "base/heap.h"
#include "runtime/jvm/unloading.h"
#include "runtime/native/code_rule.h"
#include "runtime/python/naming.h"
#include "target/block_cache.h"

enum {
    BYTE_BUDGET = 8 << 20, /* Past it, the next sample begins with an empty cache. */
    BYTE_LIMIT = 4 * BYTE_BUDGET,
    CACHED_PAGES = 8,
    INLINING_LIMIT = 256,
    SCOPE_HEAD_SIZE = 16,
    MAP_ENTRY_SIZE = 32,
    FAILURE_COST = 16 << 10, /* A blob that makes no sense is not kept, but was work to read. */
};

/* A method's place in its compiled code. */
struct scope {
    struct jvm_method *method;
    uint32_t index;  /* Of the bytecode. */
    uint32_t caller; /* The offset of the scope that it is inlined in, or 0. */
};

struct jvm_code_cache {
    const struct jvm_runtime *runtime;
    struct jvm_methods methods;
    struct jvm_unloading unloading;
    uint64_t last_succession;
    size_t bytes;

    /* Each map gives an index, plus 1. */
    VECTOR(struct jvm_blob *) blobs;
    struct map by_segment, by_block;
    VECTOR(struct scope) scopes;
    struct map scope_index;
    VECTOR(struct jvm_way_out) ways;
    struct map way_index;

    struct code_search *search;
    struct block_cache pages;
    struct jvm_range searched; /* The search for a way out stays within one blob. */
};

struct jvm_code_cache *jvm_code_cache_create(const struct jvm_runtime *runtime)
{
    struct jvm_code_cache *cache = heap_allocate(1, sizeof *cache);
    cache->runtime = cache->methods.runtime = runtime;
    jvm_unloading_init(&cache->unloading, runtime);
    cache->search = code_search_create();
    block_cache_init(&cache->pages, MEMORY_PAGE, CACHED_PAGES);
    return cache;
}

static void clear(struct jvm_code_cache *cache)
{
    jvm_methods_clear(&cache->methods);
    VECTOR_EACH (blob, &cache->blobs)
        jvm_blob_destroy(*blob);
    VECTOR_DEINIT(&cache->blobs);
    VECTOR_DEINIT(&cache->scopes);
    VECTOR_DEINIT(&cache->ways);
    struct map *maps[] = {&cache->by_segment, &cache->by_block, &cache->scope_index,
                          &cache->way_index};
    for (size_t i = 0; i < ARRAY_LENGTH(maps); i++) {
        map_deinit(maps[i]);
        *maps[i] = (struct map){0};
    }
    cache->bytes = 0;
}

void jvm_code_cache_destroy(struct jvm_code_cache *cache)
{
    if (!cache)
        return;
    clear(cache);
    code_search_destroy(cache->search);
    block_cache_deinit(&cache->pages);
    free(cache);
}

void jvm_code_cache_forget_names(struct jvm_code_cache *cache)
{
    cache->methods.edition++;
}

static struct jvm_blob *known_blob(struct jvm_code_cache *cache, uint32_t number)
{
    struct jvm_blob *blob = number ? cache->blobs.items[number - 1] : NULL;
    if (!blob || blob->checked_at >= cache->methods.sample_time)
        return blob;
    if (!jvm_blob_remains(cache->runtime, blob))
        return NULL;
    blob->checked_at = cache->methods.now;
    return blob;
}

static struct jvm_blob *add_blob(struct jvm_code_cache *cache, uint64_t block, bool is_successor)
{
    struct jvm_blob *blob =
        cache->bytes < BYTE_LIMIT ? jvm_blob_create(cache->runtime, block) : NULL;
    if (!blob) {
        cache->bytes += FAILURE_COST;
        return NULL;
    }
    VECTOR_PUSH(&cache->blobs, blob);
    blob->serial = (uint32_t)cache->blobs.count;
    blob->checked_at = cache->methods.now;
    blob->read_at = clock_now();
    blob->is_successor = is_successor || map_get(&cache->by_block, block);
    cache->last_succession = blob->is_successor ? blob->read_at : cache->last_succession;
    map_set(&cache->by_block, block, blob->serial);
    cache->bytes += sizeof *blob + blob->places.capacity * sizeof *blob->places.items;
    return blob;
}

static const struct jvm_blob *find_blob(void *context, uint64_t pc)
{
    struct jvm_code_cache *cache = context;
    const struct jvm_code_heap *heap = jvm_heap_of(cache->runtime, pc);
    if (!heap)
        return NULL;
    uint64_t segment = pc >> heap->segment_bits << heap->segment_bits;
    uint32_t number = map_get(&cache->by_segment, segment);
    struct jvm_blob *blob = known_blob(cache, number);
    if (!blob) {
        uint64_t block = jvm_block_of(cache->runtime, pc);
        blob = known_blob(cache, map_get(&cache->by_block, block));
        blob = blob || !block ? blob : add_blob(cache, block, number);
        if (blob)
            map_set(&cache->by_segment, segment, blob->serial);
        cache->bytes += MAP_ENTRY_SIZE;
    }
    return blob && pc >= blob->code && pc < blob->range.end ? blob : NULL;
}

static struct jvm_method *find_method(void *context, uint64_t address, struct jvm_range *bytecode)
{
    struct jvm_method *method =
        jvm_method_find(&((struct jvm_code_cache *)context)->methods, address);
    if (method)
        *bytecode = method->bytecode;
    return method;
}

static int gather_searched(void *context, struct memory_range *ranges, size_t count)
{
    struct jvm_code_cache *cache = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++)
        range->copied = jvm_range_has(cache->searched, range->address)
                            ? memory_read_some(&cache->pages.memory, range->address,
                                               range->destination, range->length)
                            : 0;
    return 0;
}

static bool find_way_out(void *context, const struct jvm_blob *blob, uint64_t pc,
                         bool is_interrupted, struct jvm_way_out *way)
{
    struct jvm_code_cache *cache = context;
    uint64_t key = map_key(blob->serial, (uint32_t)(pc - blob->code) << 1 | is_interrupted);
    uint32_t number = map_get(&cache->way_index, key);
    if (!number) {
        cache->searched = blob->range;
        block_cache_reset(&cache->pages, cache->runtime->memory);
        struct code_place place = {&(struct memory){cache, gather_searched}, pc, !is_interrupted};
        struct unwind_rule rule;
        struct jvm_way_out found = {{RULE_UNDEFINED}};
        if (code_rule_infer(cache->search, place, &rule))
            found = (struct jvm_way_out){rule.frame, rule.saved[rule.return_register],
                                         rule.saved[REGISTER_FP]};
        VECTOR_PUSH(&cache->ways, found);
        number = (uint32_t)cache->ways.count;
        map_set(&cache->way_index, key, number);
        cache->bytes += sizeof found + MAP_ENTRY_SIZE;
    }
    *way = cache->ways.items[number - 1];
    return way->top.kind == RULE_REGISTER;
}

struct jvm_code_source jvm_code_cache_open(struct jvm_code_cache *cache, uint64_t time)
{
    if (cache->bytes + cache->methods.bytes > BYTE_BUDGET)
        clear(cache);
    cache->methods.now = clock_now();
    cache->methods.sample_time = MIN(time, cache->methods.now);
    return (struct jvm_code_source){cache, find_blob, find_method, find_way_out};
}

/* It begins with three numbers: its caller, its method among the metadata, and its bytecode. */
static struct scope read_scope(struct jvm_code_cache *cache, const struct jvm_blob *blob,
                               uint32_t offset)
{
    const struct jvm_runtime *runtime = cache->runtime;
    uint8_t bytes[SCOPE_HEAD_SIZE];
    struct reader head = reader_over(
        bytes, memory_read_some(runtime->memory, blob->scopes + offset, bytes, sizeof bytes));
    struct scope scope = {.caller = jvm_read_number(runtime, &head)};
    uint64_t number = jvm_read_number(runtime, &head);
    uint32_t index = jvm_read_number(runtime, &head); /* Plus 1, and 0 on entry. */
    scope.index = index ? index - 1 : 0;
    if (number && !head.failed)
        scope.method = jvm_method_find(
            &cache->methods,
            memory_pointer(runtime->memory, blob->metadata + (number - 1) * sizeof number));
    return scope;
}

/* A compiled method lives no longer than those that it has inlined, so they need no check. */
static struct scope find_scope(struct jvm_code_cache *cache, const struct jvm_blob *blob,
                               uint32_t offset)
{
    uint64_t key = map_key(blob->serial, offset);
    uint32_t number = map_get(&cache->scope_index, key);
    if (number)
        return cache->scopes.items[number - 1];
    struct scope scope = offset ? read_scope(cache, blob, offset)
                                : (struct scope){jvm_method_find(&cache->methods, blob->method)};
    if (!scope.method || cache->bytes > BYTE_LIMIT || !jvm_blob_remains(cache->runtime, blob))
        return (struct scope){0};
    VECTOR_PUSH(&cache->scopes, scope);
    map_set(&cache->scope_index, key, (uint32_t)cache->scopes.count);
    cache->bytes += sizeof scope + MAP_ENTRY_SIZE;
    return scope;
}

static void name_compiled(struct jvm_code_cache *cache, const struct jvm_frame *frame,
                          struct tables *tables, frame_list *frames)
{
    const struct jvm_blob *blob = frame->blob;
    const struct jvm_place *place =
        frame->address < blob->frame_complete ? NULL : jvm_blob_place(blob, frame->address);
    uint32_t offset = place ? place->scope : 0;
    for (size_t depth = 0; depth < INLINING_LIMIT; depth++) {
        struct scope scope = find_scope(cache, blob, offset);
        if (!scope.method)
            break;
        VECTOR_PUSH(frames, jvm_method_frame(&cache->methods, scope.method, scope.index,
                                             scope.caller, tables));
        offset = scope.caller;
        if (!offset)
            return;
    }
    VECTOR_PUSH(frames, tables_add_marker(tables, MARKER_UNKNOWN));
}

bool jvm_code_cache_close(struct jvm_code_cache *cache)
{
    uint64_t time = cache->methods.sample_time;
    jvm_unloading_look(&cache->unloading);
    return jvm_unloading_since(&cache->unloading, time) || cache->last_succession > time;
}

/* What was there before the copy and after it was there at the copy. Of the rest, we must ask. */
static bool may_be_too_new(const struct jvm_code_cache *cache, const struct jvm_frame *frame)
{
    uint64_t time = cache->methods.sample_time;
    bool may_be_gone = jvm_unloading_since(&cache->unloading, time);
    if (frame->blob)
        return frame->blob->read_at > time && (may_be_gone || frame->blob->is_successor);
    /* A class that is loaded again can be the same to the last byte. */
    return (frame->method->read_at > time && may_be_gone) ||
           jvm_unloading_twice_since(&cache->unloading, time);
}

void jvm_code_cache_name(struct jvm_code_cache *cache, const struct jvm_frame *frame, bool is_still,
                         struct tables *tables, frame_list *frames)
{
    if (!is_still && may_be_too_new(cache, frame)) {
        VECTOR_PUSH(frames, tables_add_marker(tables, MARKER_UNKNOWN));
    } else if (!frame->blob) {
        VECTOR_PUSH(frames, jvm_method_frame(&cache->methods, frame->method,
                                             (uint32_t)frame->address, false, tables));
    } else if (frame->blob->kind >= BLOB_COMPILED) {
        name_compiled(cache, frame, tables, frames);
    } else {
        struct frame stub = {tables_add_string(tables, frame->blob->name), .kind = FRAME_NATIVE};
        stub.module = tables_add_string(tables, "[stubs]");
        VECTOR_PUSH(frames, tables_add_frame(tables, stub));
    }
}

#include "runtime/jvm/blob.h"

#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    WORD = sizeof(uint64_t),
    HEADER_LIMIT = 640,
    MAP_WINDOW = 1024,
    WINDOW_LIMIT = 256,
    FREE_SEGMENT = 0xff,
    PLACE_BYTE_LIMIT = 2 << 20,
    FRAME_WORD_LIMIT = 1 << 16,
};

/* The block's header and the blob's. */
struct header {
    uint8_t bytes[HEADER_LIMIT];
    uint64_t start;
    struct reader fields; /* From the blob's start. */
};

/* The map has a byte for each segment: how far to go back towards the first of its block. */
uint64_t jvm_block_of(const struct jvm_runtime *runtime, uint64_t pc)
{
    const struct jvm_code_heap *heap = jvm_heap_of(runtime, pc);
    uint64_t segment = heap ? (pc - heap->range.start) >> heap->segment_bits : 0;
    for (size_t i = 0; heap && i < WINDOW_LIMIT; i++) {
        uint8_t steps[MAP_WINDOW];
        uint64_t first = segment - MIN(segment, MAP_WINDOW - 1);
        if (!memory_read(runtime->memory, heap->segment_map + first, steps, segment - first + 1))
            return 0;
        for (uint8_t step; segment >= first; segment -= step) {
            step = steps[segment - first];
            if (step == FREE_SEGMENT || step > segment)
                return 0;
            if (!step)
                return heap->range.start + (segment << heap->segment_bits);
        }
    }
    return 0;
}

static bool read_header(const struct jvm_runtime *runtime, uint64_t block, struct header *header)
{
    const struct jvm_layout *layout = &runtime->layout;
    size_t length = MIN(layout->block_size + layout->compiled_size, sizeof header->bytes);
    struct reader all =
        reader_over(header->bytes, memory_read_some(runtime->memory, block, header->bytes, length));
    bool is_used = reader_field(&all, layout->block_used, 1);
    reader_bytes(&all, layout->block_size);
    header->start = block + layout->block_size;
    header->fields = reader_slice(&all, reader_remaining(&all));
    return is_used && !all.failed;
}

static uint64_t pointer_at(struct header *header, uint64_t field)
{
    return reader_field(&header->fields, field, WORD);
}

static uint64_t integer_at(struct header *header, uint64_t field)
{
    return (uint64_t)(int32_t)reader_field(&header->fields, field, sizeof(int32_t));
}

/* Some versions have an address where others have an offset from `base`. */
static uint64_t address_at(struct header *header, uint64_t field, uint64_t base,
                           uint64_t offset_field)
{
    return field != JVM_ABSENT          ? pointer_at(header, field)
           : offset_field != JVM_ABSENT ? base + integer_at(header, offset_field)
                                        : 0;
}

/* No two compilations have the same number. */
static uint64_t identity_of(const struct jvm_layout *layout, struct header *header, bool is_method)
{
    uint64_t parts[] = {pointer_at(header, layout->blob_name),
                        integer_at(header, layout->blob_size),
                        is_method ? integer_at(header, layout->compiled_id) : 0,
                        is_method ? pointer_at(header, layout->compiled_method) : 0};
    return XXH3_64bits(parts, sizeof parts);
}

static enum jvm_blob_kind kind_of(const char *name)
{
    static const struct {
        const char *part;
        enum jvm_blob_kind kind;
    } kinds[] = {{"native nmethod", BLOB_NATIVE_METHOD},
                 {"nmethod", BLOB_COMPILED},
                 {"I2C/C2I", BLOB_ADAPTER},
                 {"DeoptimizationBlob", BLOB_DEOPTIMIZER},
                 {"UncommonTrapBlob", BLOB_DEOPTIMIZER},
                 {"continuation", BLOB_CONTINUATIONS}};
    for (size_t i = 0; i < ARRAY_LENGTH(kinds); i++)
        if (kinds[i].kind >= BLOB_COMPILED ? strcmp(name, kinds[i].part) == 0
                                           : strstr(name, kinds[i].part) != NULL)
            return kinds[i].kind;
    return BLOB_STUB;
}

static bool read_places(const struct jvm_runtime *runtime, struct jvm_blob *blob,
                        struct jvm_range table)
{
    const struct jvm_layout *layout = &runtime->layout;
    size_t length = table.end - table.start;
    if (length > PLACE_BYTE_LIMIT || layout->place_size < sizeof(struct jvm_place))
        return false;
    SCOPED_FREE uint8_t *bytes = heap_allocate(length + 1, 1);
    if (!memory_read(runtime->memory, table.start, bytes, length))
        return false;
    struct reader all = reader_over(bytes, length);
    VECTOR_RESERVE(&blob->places, length / layout->place_size);
    while (reader_remaining(&all) >= layout->place_size) {
        struct reader entry = reader_slice(&all, layout->place_size);
        struct jvm_place place = {(uint32_t)reader_field(&entry, layout->place_pc, 4),
                                  (uint32_t)reader_field(&entry, layout->place_scope, 4)};
        /* The table has sentinels at both ends, with no scope. */
        if (place.scope && place.pc <= blob->range.end - blob->code)
            VECTOR_PUSH(&blob->places, place);
    }
    return true;
}

static bool read_method_part(const struct jvm_runtime *runtime, struct header *header,
                             struct jvm_blob *blob)
{
    const struct jvm_layout *layout = &runtime->layout;
    uint64_t start = header->start;
    blob->method = pointer_at(header, layout->compiled_method);
    if (blob->kind == BLOB_NATIVE_METHOD)
        return true;
    blob->original_pc = integer_at(header, layout->compiled_original_pc);
    blob->deopt_handlers[0] =
        address_at(header, layout->compiled_deopt, start, layout->compiled_deopt_offset);
    blob->deopt_handlers[1] =
        address_at(header, layout->compiled_deopt_mh, start, layout->compiled_deopt_mh_offset);
    blob->metadata = layout->compiled_metadata_offset != JVM_ABSENT
                         ? start + integer_at(header, layout->compiled_metadata_offset)
                         : pointer_at(header, layout->blob_mutable_data) +
                               integer_at(header, layout->blob_relocation_size);
    /* Where the debugging data has moved out of the code cache, the scopes follow the places. */
    bool is_apart = layout->compiled_immutable_data != JVM_ABSENT;
    uint64_t data = is_apart ? pointer_at(header, layout->compiled_immutable_data) : start;
    blob->scopes =
        address_at(header, layout->compiled_scopes, data, layout->compiled_scopes_offset);
    struct jvm_range table = {
        data + integer_at(header, layout->compiled_places_offset),
        is_apart ? blob->scopes : data + integer_at(header, layout->compiled_dependencies_offset)};
    return read_places(runtime, blob, table);
}

static bool read_blob(const struct jvm_runtime *runtime, struct jvm_blob *blob)
{
    const struct jvm_layout *layout = &runtime->layout;
    struct header header;
    if (!read_header(runtime, blob->block, &header))
        return false;
    memory_string(runtime->memory, pointer_at(&header, layout->blob_name), blob->name,
                  sizeof blob->name);
    blob->kind = kind_of(blob->name);
    blob->identity = identity_of(layout, &header, blob->kind >= BLOB_COMPILED);
    blob->range =
        (struct jvm_range){header.start, header.start + integer_at(&header, layout->blob_size)};
    blob->code = address_at(&header, layout->blob_code, header.start, layout->blob_code_offset);
    uint64_t words = integer_at(&header, layout->blob_frame_size);
    blob->frame_size = words < FRAME_WORD_LIMIT ? words * WORD : 0;
    /* It has 16 bits in the newest versions, and is negative where no place is known. */
    int16_t complete = (int16_t)reader_field(&header.fields, layout->blob_frame_complete, 2);
    blob->frame_complete = blob->code + (uint64_t)MAX(complete, 0);
    if (!*blob->name || !jvm_range_has(blob->range, blob->code) ||
        !jvm_heap_of(runtime, blob->range.end - 1))
        return false;
    return (blob->kind < BLOB_COMPILED || read_method_part(runtime, &header, blob)) &&
           !header.fields.failed;
}

struct jvm_blob *jvm_blob_create(const struct jvm_runtime *runtime, uint64_t block)
{
    struct jvm_blob *blob = heap_allocate(1, sizeof *blob);
    blob->block = block;
    /* It may have been replaced while we read. */
    if (read_blob(runtime, blob) && jvm_blob_remains(runtime, blob))
        return blob;
    jvm_blob_destroy(blob);
    return NULL;
}

void jvm_blob_destroy(struct jvm_blob *blob)
{
    VECTOR_DEINIT(&blob->places);
    free(blob);
}

bool jvm_blob_remains(const struct jvm_runtime *runtime, const struct jvm_blob *blob)
{
    struct header header;
    return read_header(runtime, blob->block, &header) &&
           identity_of(&runtime->layout, &header, blob->kind >= BLOB_COMPILED) == blob->identity;
}

const struct jvm_place *jvm_blob_place(const struct jvm_blob *blob, uint64_t pc)
{
    size_t low = 0;
    for (size_t high = blob->places.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blob->code + blob->places.items[middle].pc < pc)
            low = middle + 1;
        else
            high = middle;
    }
    return low < blob->places.count ? &blob->places.items[low] : NULL;
}

bool jvm_blob_has_call(const struct jvm_blob *blob, uint64_t pc)
{
    const struct jvm_place *place = jvm_blob_place(blob, pc);
    return place && blob->code + place->pc == pc;
}

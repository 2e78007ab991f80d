#include "runtime/jvm/methods.h"

#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

enum {
    WORD = sizeof(uint64_t),
    SYMBOL_LIMIT = 1024,
    LINE_TABLE_LIMIT = 64 * 1024,
    HAS_LINE_TABLE = 1 << 0,
    LONG_LINE_STEP = 0xff,
    BYTE_LIMIT = 32 << 20, /* The caller clears long before this, but only between samples. */
};

struct jvm_line {
    uint16_t index, number;
};

/* Reads a method's parts, and keeps them as its witnesses. */
struct parse {
    const struct jvm_runtime *runtime;
    struct jvm_method *method;
    struct buffer seen;
    bool failed;
};

static void parse_deinit(struct parse *parse)
{
    buffer_deinit(&parse->seen);
}

static void destroy(struct jvm_method *method)
{
    free(method->name);
    free(method->file);
    VECTOR_DEINIT(&method->lines);
    free(method);
}

void jvm_methods_clear(struct jvm_methods *methods)
{
    VECTOR_EACH (method, &methods->all)
        destroy(*method);
    VECTOR_DEINIT(&methods->all);
    map_deinit(&methods->by_address);
    methods->by_address = (struct map){0};
    methods->bytes = 0;
}

/* The bytes are valid until the next call. */
static struct reader witness(struct parse *parse, uint64_t address, size_t length)
{
    struct jvm_method *method = parse->method;
    parse->failed |= length > SYMBOL_LIMIT || method->witness_count == JVM_WITNESS_LIMIT;
    if (parse->failed)
        return reader_over("", 0);
    char *room = buffer_extend(&parse->seen, length);
    parse->failed = !memory_read(parse->runtime->memory, address, room, length);
    method->witnesses[method->witness_count++] = (struct jvm_range){address, address + length};
    return reader_over(room, parse->failed ? 0 : length);
}

static uint64_t witness_pointer(struct parse *parse, uint64_t address)
{
    struct reader bytes = witness(parse, address, WORD);
    return reader_u64(&bytes);
}

/* Names are in "modified UTF-8", which has each half of a surrogate pair by itself. */
static void add_symbol_text(struct buffer *out, const uint8_t *text, size_t length)
{
    const size_t pair = 6;
    for (size_t i = 0; i < length; i++) {
        const uint8_t *at = text + i;
        if (length - i >= pair && at[0] == 0xed && at[1] >> 4 == 0xa && at[3] == 0xed) {
            text_add_code_point(out, 0x10000U + ((at[1] & 0xfU) << 16 | (at[2] & 0x3fU) << 10 |
                                                 (at[4] & 0xfU) << 6 | (at[5] & 0x3fU)));
            i += pair - 1;
        } else {
            buffer_add_byte(out, *at);
        }
    }
}

static void witness_symbol(struct parse *parse, uint64_t slot, struct buffer *out)
{
    const struct jvm_layout *layout = &parse->runtime->layout;
    uint64_t symbol = witness_pointer(parse, slot) & ~(uint64_t)1; /* JDK 8 may tag it. */
    size_t length = memory_field(parse->runtime->memory, symbol + layout->symbol_length, 2);
    struct reader text = witness(parse, symbol + layout->symbol_text, MIN(length, SYMBOL_LIMIT));
    parse->failed |= !text.length || memchr(text.data, 0, text.length);
    if (!parse->failed)
        add_symbol_text(out, text.data, text.length);
}

/* The classes that the JVM makes up have an address or a serial number, which differs by run. */
static void make_stable(struct buffer *class_name)
{
    const char *lambda_mark = "$$Lambda";
    const char *text = buffer_string(class_name);
    const char *lambda = strstr(text, lambda_mark);
    const char *end = lambda ? lambda + strlen(lambda_mark) : strstr(text, "+0x");
    if (end && (!*end || strchr("$+/", *end)))
        buffer_truncate(class_name, (size_t)(end - text));
}

static void read_file(struct parse *parse, uint64_t pool, uint64_t class, const char *class_name)
{
    const struct jvm_layout *layout = &parse->runtime->layout;
    const struct memory *memory = parse->runtime->memory;
    uint64_t index =
        memory_field(memory,
                     layout->pool_source_file != JVM_ABSENT ? pool + layout->pool_source_file
                                                            : class + layout->class_source_file,
                     2);
    bool is_listed =
        layout->pool_source_file != JVM_ABSENT || layout->class_source_file != JVM_ABSENT;
    if (!is_listed || !index)
        return;
    SCOPED(buffer_deinit) struct buffer file = {0};
    SCOPED(parse_deinit) struct parse aside = {parse->runtime, &(struct jvm_method){.hash = 0}};
    buffer_add(&file, class_name, (size_t)(text_base_name(class_name) - class_name));
    witness_symbol(&aside, pool + layout->pool_size + index * WORD, &file);
    if (!aside.failed)
        parse->method->file = heap_copy_string(buffer_string(&file));
}

static uint32_t read_step(const struct jvm_runtime *runtime, struct reader *table)
{
    uint32_t zigzag = jvm_read_number(runtime, table);
    return zigzag >> 1 ^ -(zigzag & 1);
}

/* The table follows the bytecode. A byte has small steps of both numbers, in 5 and 3 bits. */
static void read_lines(const struct jvm_runtime *runtime, struct jvm_method *method, uint64_t end)
{
    size_t length = MIN(end - method->bytecode.end, LINE_TABLE_LIMIT);
    SCOPED_FREE uint8_t *bytes = heap_allocate(length + 1, 1);
    struct reader table =
        reader_over(bytes, memory_read_some(runtime->memory, method->bytecode.end, bytes, length));
    struct jvm_line line = {0};
    for (uint8_t step; (step = reader_u8(&table));) {
        line.index += (uint16_t)(step == LONG_LINE_STEP ? read_step(runtime, &table) : step >> 3U);
        line.number += (uint16_t)(step == LONG_LINE_STEP ? read_step(runtime, &table) : step & 7U);
        VECTOR_PUSH(&method->lines, line);
    }
    if (table.failed)
        method->lines.count = 0;
}

static bool read_method(const struct jvm_runtime *runtime, uint64_t address,
                        struct jvm_method *method)
{
    const struct jvm_layout *layout = &runtime->layout;
    SCOPED(parse_deinit) struct parse parse = {runtime, method};
    uint64_t body = witness_pointer(&parse, address + layout->method_body);
    /* What comes before the pool's address is filled in later. */
    struct reader head =
        witness(&parse, body + layout->body_pool, layout->body_size - layout->body_pool);
    uint64_t pool = reader_u64(&head);
    uint64_t size = WORD * reader_field(&head, layout->body_words - layout->body_pool, 4);
    uint64_t flags = reader_field(&head, layout->body_flags - layout->body_pool, 1);
    uint64_t code_size = reader_field(&head, layout->body_code_size - layout->body_pool, 2);
    uint64_t name_index = reader_field(&head, layout->body_name - layout->body_pool, 2);
    if (head.failed || size < layout->body_size + code_size || !name_index ||
        name_index >= memory_field(runtime->memory, pool + layout->pool_length, 4))
        return false;

    SCOPED(buffer_deinit) struct buffer name = {0};
    uint64_t class = witness_pointer(&parse, pool + layout->pool_class);
    witness_symbol(&parse, class + layout->class_name, &name);
    if (parse.failed)
        return false;
    make_stable(&name);
    read_file(&parse, pool, class, buffer_string(&name));
    for (char *slash = name.data; (slash = strchr(slash, '/'));)
        *slash = '.';
    buffer_add_byte(&name, '.');
    witness_symbol(&parse, pool + layout->pool_size + name_index * WORD, &name);
    if (parse.failed)
        return false;
    method->name = heap_copy_string(buffer_string(&name));
    method->bytecode.start = body + layout->body_size;
    method->bytecode.end = method->bytecode.start + code_size;
    method->hash = XXH3_64bits(parse.seen.data, parse.seen.length);
    if (flags & HAS_LINE_TABLE)
        read_lines(runtime, method, body + size);
    return true;
}

static bool is_unchanged(const struct memory *memory, const struct jvm_method *method)
{
    uint8_t bytes[JVM_WITNESS_LIMIT * SYMBOL_LIMIT];
    struct memory_range ranges[JVM_WITNESS_LIMIT];
    size_t length = 0;
    for (size_t i = 0; i < method->witness_count; i++) {
        struct jvm_range part = method->witnesses[i];
        ranges[i] = (struct memory_range){part.start, part.end - part.start, bytes + length};
        length += ranges[i].length;
    }
    memory_gather(memory, ranges, method->witness_count);
    for (size_t i = 0; i < method->witness_count; i++)
        if (ranges[i].copied != ranges[i].length)
            return false;
    return XXH3_64bits(bytes, length) == method->hash;
}

struct jvm_method *jvm_method_find(struct jvm_methods *methods, uint64_t address)
{
    if (address < MEMORY_PAGE || address % WORD)
        return NULL;
    uint32_t number = map_get(&methods->by_address, address);
    struct jvm_method *method = number ? methods->all.items[number - 1] : NULL;
    if (method && method->checked_at >= methods->sample_time)
        return method;
    if (!method || !is_unchanged(methods->runtime->memory, method)) {
        method = heap_allocate(1, sizeof *method);
        if (methods->bytes > BYTE_LIMIT || !read_method(methods->runtime, address, method)) {
            destroy(method);
            return NULL;
        }
        method->edition = methods->edition - 1;
        method->read_at = clock_now();
        methods->bytes += sizeof *method + 2 * strlen(method->name) +
                          method->lines.capacity * sizeof(struct jvm_line);
        VECTOR_PUSH(&methods->all, method);
        map_set(&methods->by_address, address, (uint32_t)methods->all.count);
    }
    method->checked_at = methods->now;
    return method;
}

static bool is_library(const char *name)
{
    static const char *const packages[] = {
        "java.",  "javax.",  "jdk.",        "sun.",         "com.sun.",  "com.google.",
        "scala.", "kotlin.", "org.apache.", "org.rocksdb.", "io.netty.", "com.esotericsoftware."};
    for (size_t i = 0; i < ARRAY_LENGTH(packages); i++)
        if (text_starts_with(name, packages[i]))
            return true;
    return false;
}

/* The table need not be in order. */
static uint32_t line_at(const struct jvm_method *method, uint32_t index)
{
    const struct jvm_line *best = NULL;
    VECTOR_EACH (line, &method->lines) {
        if (line->index == index)
            return line->number;
        if (line->index < index && (!best || line->index >= best->index))
            best = line;
    }
    return best ? best->number : 0;
}

frame_id jvm_method_frame(const struct jvm_methods *methods, struct jvm_method *method,
                          uint32_t index, bool is_inlined, struct tables *tables)
{
    if (method->edition != methods->edition) {
        const char *file = method->file ? method->file : "";
        method->edition = methods->edition;
        method->frame = (struct frame){.first_line = line_at(method, 0), .kind = FRAME_JAVA};
        method->frame.name = tables_add_string(tables, method->name);
        method->frame.file = tables_add_string(tables, file);
        method->frame.short_file = tables_add_string(tables, text_base_name(file));
        method->frame.flags = is_library(method->name) ? FRAME_LIBRARY : 0;
    }
    struct frame frame = method->frame;
    frame.line = line_at(method, index);
    frame.flags |= is_inlined ? FRAME_INLINED : 0;
    return tables_add_frame(tables, frame);
}

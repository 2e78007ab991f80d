#include "runtime/python/code_object.h"

#include <xxhash.h>

#include "base/scope.h"
#include "runtime/python/line_table.h"

enum {
    HEAD_LIMIT = 256,
    WITNESS_LIMIT = 256, /* Of a longer text, the end stands for the whole. */
    NAME_LIMIT = 4096,   /* Characters. */
    LINE_TABLE_LIMIT = 4 << 20,
    INSTRUCTION_SIZE = 2,
};

enum {
    TEXT_NAME,
    TEXT_FILE,
    TEXT_LINE_TABLE
};

size_t python_code_head_size(const struct python_layout *layout)
{
    int32_t size = layout->code_bytecode >= 0 ? layout->code_bytecode : layout->code_line_table + 8;
    return MIN((size_t)size, HEAD_LIMIT);
}

int32_t python_code_name_field(const struct python_layout *layout)
{
    return layout->code_qualified_name >= 0 ? layout->code_qualified_name : layout->code_name;
}

static uint64_t field(struct reader *head, int32_t offset, size_t size)
{
    return offset < 0 ? 0 : reader_field(head, (size_t)offset, size);
}

static uint64_t hash_head(const struct python_layout *layout, struct reader *head)
{
    uint64_t fields[] = {
        field(head, layout->object_type, 8),         field(head, layout->code_name, 8),
        field(head, layout->code_qualified_name, 8), field(head, layout->code_file, 8),
        field(head, layout->code_line_table, 8),     field(head, layout->code_first_line, 4),
        field(head, layout->code_version, 4),        field(head, layout->object_size, 8),
    };
    return XXH3_64bits(fields, sizeof fields);
}

static bool is_code(const struct python_runtime *runtime, uint64_t type, uint64_t *code_type)
{
    if (!*code_type) {
        char name[8];
        uint64_t name_address = memory_pointer(runtime->memory, type + runtime->layout.type_name);
        memory_string(runtime->memory, name_address, name, sizeof name);
        /* A core file may lack the page with the name. */
        if (!name[0] && name_address)
            return true;
        if (strcmp(name, "code") == 0)
            *code_type = type;
    }
    return type && type == *code_type;
}

/* Copies a text, and adds its end to the identity if `witness` is given. */
static bool read_text(const struct python_runtime *runtime, struct python_text text, size_t limit,
                      struct buffer *bytes, struct python_code_witness *witness, uint64_t *identity)
{
    size_t size = MIN(text.length, limit) * text.width;
    if (!memory_read(runtime->memory, text.address, buffer_extend(bytes, size), size))
        return false;
    if (witness) {
        /* The terminator tells a name from a longer one that begins alike. */
        size_t total = size + (text.length <= limit);
        size_t start = total - MIN(total, WITNESS_LIMIT);
        *witness = (struct python_code_witness){text.address + start, (uint32_t)(total - start)};
        *identity = XXH3_64bits_withSeed(bytes->data + start, witness->length, *identity);
    }
    return true;
}

static bool read_name(const struct python_runtime *runtime, uint64_t object, struct buffer *out,
                      struct python_code_witness *witness, uint64_t *identity)
{
    struct python_text text;
    SCOPED(buffer_deinit) struct buffer characters = {0};
    if (!python_string_locate(runtime, object, &text) ||
        !read_text(runtime, text, NAME_LIMIT, &characters, witness, identity))
        return false;
    python_text_decode(characters.data, characters.length / text.width, text.width, out);
    return true;
}

bool python_code_read(struct python_code *code, const struct python_runtime *runtime,
                      uint64_t address, uint64_t *code_type, struct buffer *name,
                      struct buffer *file)
{
    const struct python_layout *layout = &runtime->layout;
    *code = (struct python_code){.address = address, .bytecode_size = INT32_MAX};
    uint8_t bytes[HEAD_LIMIT];
    struct reader head = reader_over(
        bytes, memory_read_some(runtime->memory, address, bytes, python_code_head_size(layout)));
    code->identity = code->head_hash = hash_head(layout, &head);
    code->first_line = (uint32_t)field(&head, layout->code_first_line, 4);
    code->first_traceable = INT64_MIN;
    if (layout->code_bytecode >= 0) {
        code->bytecode_size = (uint32_t)field(&head, layout->object_size, 4) * INSTRUCTION_SIZE;
        code->first_traceable =
            (int64_t)field(&head, layout->code_first_traceable, 4) * INSTRUCTION_SIZE;
    }
    if (head.failed || !is_code(runtime, field(&head, layout->object_type, 8), code_type))
        return false;

    uint64_t name_object = field(&head, python_code_name_field(layout), 8);
    bool unique = field(&head, layout->code_version, 4) != 0;
    struct python_code_witness *witnesses = code->witnesses;
    struct python_text table;
    if (!read_name(runtime, name_object, name, unique ? NULL : &witnesses[TEXT_NAME],
                   &code->identity) ||
        !read_name(runtime, field(&head, layout->code_file, 8), file,
                   unique ? NULL : &witnesses[TEXT_FILE], &code->identity) ||
        !python_bytes_locate(runtime, field(&head, layout->code_line_table, 8), &table) ||
        !read_text(runtime, table, LINE_TABLE_LIMIT, &code->line_table,
                   unique ? NULL : &witnesses[TEXT_LINE_TABLE], &code->identity))
        return false;

    /* The texts are its own only if it outlived our reading them. */
    bool same = false;
    python_code_check(runtime, (const struct python_code *[]){code}, 1, &same);
    return same;
}

void python_code_deinit(struct python_code *code)
{
    buffer_deinit(&code->line_table);
}

/* Returns the index of the range, which is shared where code objects share a text. */
static size_t add_range(struct memory_range *ranges, size_t *count, uint64_t address, size_t length,
                        uint8_t (*room)[HEAD_LIMIT])
{
    for (size_t i = 0; i < *count; i++)
        if (ranges[i].address == address && ranges[i].length == length)
            return i;
    ranges[*count] = (struct memory_range){address, length, room[*count], 0};
    return (*count)++;
}

void python_code_check(const struct python_runtime *runtime, const struct python_code *const *codes,
                       size_t count, bool *same)
{
    enum {
        RANGE_LIMIT = PYTHON_CODE_CHECK_LIMIT * (1 + PYTHON_CODE_TEXTS)
    };
    _Static_assert((int)WITNESS_LIMIT <= (int)HEAD_LIMIT, "one size of room serves both");
    uint8_t room[RANGE_LIMIT][HEAD_LIMIT];
    struct memory_range ranges[RANGE_LIMIT];
    size_t heads[PYTHON_CODE_CHECK_LIMIT];
    size_t texts[PYTHON_CODE_CHECK_LIMIT][PYTHON_CODE_TEXTS];
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        const struct python_code_witness *witnesses = codes[i]->witnesses;
        for (size_t t = 0; t < PYTHON_CODE_TEXTS && witnesses[t].length; t++)
            texts[i][t] = add_range(ranges, &used, witnesses[t].address, witnesses[t].length, room);
        heads[i] = add_range(ranges, &used, codes[i]->address,
                             python_code_head_size(&runtime->layout), room);
    }
    memory_gather(runtime->memory, ranges, used);

    for (size_t i = 0; i < count; i++) {
        struct reader head = reader_over(room[heads[i]], ranges[heads[i]].copied);
        uint64_t identity = hash_head(&runtime->layout, &head);
        for (size_t t = 0; t < PYTHON_CODE_TEXTS && codes[i]->witnesses[t].length; t++)
            identity =
                XXH3_64bits_withSeed(room[texts[i][t]], ranges[texts[i][t]].copied, identity);
        same[i] = !head.failed && identity == codes[i]->identity;
    }
}

uint32_t python_code_line(const struct python_code *code, const struct python_runtime *runtime,
                          int64_t offset)
{
    struct reader table = reader_over(code->line_table.data, code->line_table.length);
    return python_line_at(runtime->layout.minor, table, code->first_line, offset);
}

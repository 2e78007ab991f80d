#include "runtime/python/values.h"

#include <inttypes.h>
#include <math.h>

#include "base/scope.h"
#include "base/text.h"
#include "runtime/python/dicts.h"

#define ELLIPSIS "..."

enum {
    LEAST_ROOM = 6, /* With less, there is only the ellipsis. */
    DEPTH_LIMIT = 128,
    STEPS_PER_CHARACTER = 16,
    DELETED_PER_STEP = 64,
    DOUBLE_DIGITS = 17,
};

struct describer {
    const struct python_objects *objects;
    struct buffer *out;
    size_t depth;
    int64_t steps; /* What is too long is dropped again, so length alone does not bound the work. */
};

/* The fewest digits that read back as the value, and never an exponent. */
static void add_float(struct buffer *out, double value, bool single)
{
    if (!isfinite(value)) {
        buffer_add_string(out, isnan(value) ? "NaN" : value < 0 ? "-inf" : "inf");
        return;
    }
    char text[32];
    int count = 0;
    do
        snprintf(text, sizeof text, "%.*e", count++, fabs(value));
    while (count < DOUBLE_DIGITS &&
           (single ? (double)strtof(text, NULL) : strtod(text, NULL)) != fabs(value));

    long exponent = strtol(strchr(text, 'e') + 1, NULL, 10);
    if (signbit(value))
        buffer_add_byte(out, '-');
    for (long place = MAX(exponent, 0); place >= MIN(exponent - count + 1, 0); place--) {
        long index = exponent - place;
        if (place == -1)
            buffer_add_byte(out, '.');
        buffer_add_byte(out, index < 0 || index >= count ? '0' : text[index + (index > 0)]);
    }
}

static bool add_float_at(struct describer *describer, uint64_t address, bool single)
{
    union {
        float single;
        double full;
    } value;
    if (!memory_read(describer->objects->runtime.memory, address, &value,
                     single ? sizeof value.single : sizeof value.full))
        return false;
    add_float(describer->out, single ? value.single : value.full, single);
    return true;
}

static bool add_integer(struct describer *describer, uint64_t object, bool boolean)
{
    struct python_integer integer;
    if (!python_integer_read(describer->objects, object, &integer))
        return false;
    if (boolean)
        buffer_add_string(describer->out, integer.magnitude ? "True" : "False");
    else if (integer.too_big)
        buffer_add_string(describer->out, integer.negative ? "-bigint" : "+bigint");
    else
        buffer_format(describer->out, "%s%" PRIu64, integer.negative ? "-" : "", integer.magnitude);
    return true;
}

static bool add_string(struct describer *describer, uint64_t object, int64_t room)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (!python_string_read(&describer->objects->runtime, object, (size_t)room, &text))
        return false;
    struct buffer *out = describer->out;
    size_t start = out->length + 1;
    buffer_add_byte(out, '"');
    for (const char *at = buffer_string(&text); *at; at++) {
        if (*at == '\'' || *at == '\n')
            buffer_add_string(out, *at == '\n' ? "\\n" : "\\\"");
        else
            buffer_add_byte(out, (uint8_t)*at);
    }
    for (size_t at = start; at < out->length; at++) {
        bool continues_character = (out->data[at] & 0xc0) == 0x80;
        if (!continues_character && room-- < LEAST_ROOM) {
            buffer_truncate(out, at);
            buffer_add_string(out, ELLIPSIS);
            break;
        }
    }
    buffer_add_byte(out, '"');
    return true;
}

/* A NumPy scalar is a header and the number. Fails for the other types of NumPy. */
static bool add_numpy_scalar(struct describer *describer, uint64_t object, const char *name)
{
    static const struct {
        const char *name;
        char kind;
        uint8_t size;
    } scalars[] = {
        {"bool", 'u', 1},   {"bool_", 'u', 1},  {"int8", 'i', 1},    {"int16", 'i', 2},
        {"int32", 'i', 4},  {"int64", 'i', 8},  {"uint8", 'u', 1},   {"uint16", 'u', 2},
        {"uint32", 'u', 4}, {"uint64", 'u', 8}, {"float32", 'f', 4}, {"float64", 'f', 8},
    };
    size_t i = 0;
    while (i < ARRAY_LENGTH(scalars) && strcmp(scalars[i].name, name) != 0)
        i++;
    const struct python_runtime *runtime = &describer->objects->runtime;
    uint64_t address = object + runtime->layout.object_header;
    uint64_t bits = 0;
    if (i == ARRAY_LENGTH(scalars) ||
        !memory_read(runtime->memory, address, &bits, scalars[i].size))
        return false;
    int unused = 64 - 8 * scalars[i].size;
    if (scalars[i].kind == 'f')
        return add_float_at(describer, address, scalars[i].size == sizeof(float));
    if (scalars[i].kind == 'i')
        buffer_format(describer->out, "%" PRId64, (int64_t)(bits << unused) >> unused);
    else
        buffer_format(describer->out, "%" PRIu64, bits);
    return true;
}

/* NOLINTBEGIN(misc-no-recursion): DEPTH_LIMIT bounds it. */

static void add_value(struct describer *describer, uint64_t object, int64_t room);

/* Takes its length from `*room`. If it does not fit, it gives way to an ellipsis and fails. */
static bool add_item(struct describer *describer, bool first, uint64_t key, uint64_t value,
                     int64_t *room)
{
    struct buffer *out = describer->out;
    if (!first)
        buffer_add_string(out, ", ");
    size_t start = out->length;
    if (key) {
        add_value(describer, key, *room);
        buffer_add_string(out, ": ");
    }
    add_value(describer, value, *room);
    *room -= (int64_t)(out->length - start + strlen(", "));
    if (*room >= LEAST_ROOM && describer->steps > 0)
        return true;
    buffer_truncate(out, start);
    buffer_add_string(out, ELLIPSIS);
    return false;
}

static bool add_sequence(struct describer *describer, uint64_t object, const char *brackets,
                         int64_t room)
{
    uint64_t items = 0;
    uint64_t count = 0;
    if (!python_sequence_locate(describer->objects, object, &items, &count))
        return false;
    buffer_add_byte(describer->out, (uint8_t)brackets[0]);
    room -= 2;
    for (uint64_t i = 0; i < count; i++)
        if (!add_item(describer, !i, 0, python_pointer(describer->objects, items + i * 8, 0),
                      &room))
            break;
    buffer_add_byte(describer->out, (uint8_t)brackets[1]);
    return true;
}

static bool add_dict(struct describer *describer, uint64_t object, int64_t room)
{
    struct python_dict dict;
    if (!python_dict_open(describer->objects, object, &dict))
        return false;
    buffer_add_byte(describer->out, '{');
    room -= 2;
    bool first = true;
    for (uint64_t i = 0; i < dict.count; i++) {
        struct python_entry entry;
        bool present = python_dict_entry(describer->objects, &dict, i, &entry);
        describer->steps -= i % DELETED_PER_STEP == 0;
        if (!present && describer->steps > 0)
            continue;
        if (!add_item(describer, first, entry.key, entry.value, &room))
            break;
        first = false;
    }
    buffer_add_byte(describer->out, '}');
    return true;
}

static bool add_by_type(struct describer *describer, uint64_t object, int64_t room)
{
    const struct python_objects *objects = describer->objects;
    uint64_t type = python_type_of(objects, object);
    uint64_t flags = python_type_flags(objects, type);
    char name[PYTHON_TYPE_NAME_SIZE];
    /* A core file may lack the page with a built-in type's name. */
    bool named = python_type_name(objects, type, name);
    if (flags & PYTHON_TYPE_INTEGER)
        return add_integer(describer, object, strcmp(name, "bool") == 0);
    if (flags & PYTHON_TYPE_STRING)
        return add_string(describer, object, room);
    if (flags & PYTHON_TYPE_DICT)
        return add_dict(describer, object, room);
    if (flags & (PYTHON_TYPE_LIST | PYTHON_TYPE_TUPLE))
        return add_sequence(describer, object, flags & PYTHON_TYPE_LIST ? "[]" : "()", room);
    if (!named || !text_is_valid(name, strlen(name)))
        return false;
    if (strcmp(name, "float") == 0)
        return add_float_at(describer, object + objects->runtime.layout.float_value, false);
    if (strcmp(name, "NoneType") == 0)
        buffer_add_string(describer->out, "None");
    else if (!text_starts_with(name, "numpy.") ||
             !add_numpy_scalar(describer, object, name + strlen("numpy.")))
        buffer_format(describer->out, "<%s at 0x%" PRIx64 ">", name, object);
    return true;
}

static void add_value(struct describer *describer, uint64_t object, int64_t room)
{
    describer->depth++;
    if (room < LEAST_ROOM || describer->depth > DEPTH_LIMIT || describer->steps-- <= 0)
        buffer_add_string(describer->out, ELLIPSIS);
    else if (!add_by_type(describer, object, room))
        buffer_add_string(describer->out, PYTHON_VALUE_UNKNOWN);
    describer->depth--;
}

/* NOLINTEND(misc-no-recursion) */

void python_value_describe(const struct python_objects *objects, uint64_t object, size_t limit,
                           struct buffer *out)
{
    struct describer describer = {objects, out, 0, (int64_t)limit * STEPS_PER_CHARACTER};
    add_value(&describer, object, (int64_t)limit);
}

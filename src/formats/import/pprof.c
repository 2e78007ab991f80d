/*
 * pprof's protocol buffer. It is walked in place: protobuf-c would unpack the whole, at up to fifty
 * bytes of memory for each byte of a hostile file.
 */
#include <inttypes.h>

#include "analysis/view.h"
#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/import/importers.h"
#include "formats/import/names.h"

#define SIZE_LIMIT (512 * MIB)

enum {
    TYPE_LIMIT = 64,
    LABEL_LIMIT = 1000,
    SCALAR_FIELDS = 16,
};

/* Field numbers. */
enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE,
    PROFILE_MAPPING,
    PROFILE_LOCATION,
    PROFILE_FUNCTION,
    PROFILE_STRING,
    PROFILE_TIME = 9,
    PROFILE_DURATION,
    PROFILE_PERIOD_TYPE,
    PROFILE_PERIOD,
    PROFILE_COMMENT,
    PROFILE_DEFAULT_TYPE,
    PROFILE_LAST
};
enum {
    TYPE_NAME = 1,
    TYPE_UNIT
};
enum {
    SAMPLE_LOCATION = 1,
    SAMPLE_VALUE,
    SAMPLE_LABEL
};
enum {
    LABEL_KEY = 1,
    LABEL_TEXT,
    LABEL_NUMBER
};
enum {
    MAPPING_ID = 1,
    MAPPING_START,
    MAPPING_OFFSET = 4,
    MAPPING_FILE
};
enum {
    LOCATION_ID = 1,
    LOCATION_MAPPING,
    LOCATION_ADDRESS,
    LOCATION_LINE
};
enum {
    LINE_FUNCTION = 1,
    LINE_NUMBER
};
enum {
    FUNCTION_ID = 1,
    FUNCTION_NAME,
    FUNCTION_SYSTEM_NAME,
    FUNCTION_FILE,
    FUNCTION_FIRST_LINE,
    FUNCTION_SHORT_FILE = 1001 /* Our own. */
};
enum {
    WIRE_VARINT,
    WIRE_64_BITS,
    WIRE_BYTES,
    WIRE_32_BITS = 5
};

struct field {
    uint64_t number, wire_type, value;
    struct reader bytes; /* Of a varint too, so that it reads as a packed list of one. */
};

/* A message's varints by field number. */
struct scalars {
    uint64_t at[SCALAR_FIELDS];
};

struct sample_type {
    const char *name, *unit;
};

struct mapping {
    string_id file;
    uint64_t bias; /* From an offset in the file to an address. */
};

struct location {
    uint32_t first, count; /* In `frames`, leaf first. */
};

struct decoder {
    struct draft *draft;
    struct reader profile;
    bool damaged;

    VECTOR(string_id) strings;
    VECTOR(struct sample_type) types;
    VECTOR(struct mapping) mappings;
    VECTOR(struct frame) functions;
    VECTOR(struct location) locations;
    VECTOR(frame_id) frames, path;
    struct map mapping_ids, function_ids, location_ids; /* To one more than an index. */
    struct sample_type period_type;

    size_t time_type, count_type; /* Indexes of types, or TYPE_LIMIT. */
    uint32_t time_flags;
    uint64_t sample_number;
};

static void decoder_deinit(struct decoder *decoder)
{
    VECTOR_DEINIT(&decoder->strings);
    VECTOR_DEINIT(&decoder->types);
    VECTOR_DEINIT(&decoder->mappings);
    VECTOR_DEINIT(&decoder->functions);
    VECTOR_DEINIT(&decoder->locations);
    VECTOR_DEINIT(&decoder->frames);
    VECTOR_DEINIT(&decoder->path);
    map_deinit(&decoder->mapping_ids);
    map_deinit(&decoder->function_ids);
    map_deinit(&decoder->location_ids);
}

/* False at the end of the message, or if the reader fails. */
static bool next_field(struct reader *message, struct field *field)
{
    if (!reader_remaining(message))
        return false;
    uint64_t tag = reader_varint(message);
    *field = (struct field){.number = tag >> 3, .wire_type = tag & 7};
    size_t start = message->position;
    if (field->wire_type == WIRE_VARINT) {
        field->value = reader_varint(message);
        field->bytes = reader_over(message->data + start, message->position - start);
    } else if (field->wire_type == WIRE_BYTES) {
        field->bytes = reader_slice(message, reader_varint(message));
    } else if (field->wire_type == WIRE_64_BITS || field->wire_type == WIRE_32_BITS) {
        reader_bytes(message, field->wire_type == WIRE_64_BITS ? 8 : 4);
    } else {
        message->failed = true;
    }
    message->failed |= !field->number;
    return !message->failed;
}

static struct scalars read_scalars(struct decoder *decoder, struct reader message)
{
    struct scalars scalars = {0};
    for (struct field field; next_field(&message, &field);)
        if (field.number < SCALAR_FIELDS)
            scalars.at[field.number] = field.value;
    decoder->damaged |= message.failed;
    return scalars;
}

static string_id string_at(struct decoder *decoder, uint64_t index)
{
    decoder->damaged |= index >= decoder->strings.count;
    return index < decoder->strings.count ? decoder->strings.items[index] : 0;
}

static const char *text_at(struct decoder *decoder, uint64_t index)
{
    return tables_string(decoder->draft->tables, string_at(decoder, index));
}

static bool add_string(struct decoder *decoder, struct reader text)
{
    VECTOR_PUSH(&decoder->strings,
                tables_add_bytes(decoder->draft->tables, (const char *)text.data, text.length));
    return draft_check_count(decoder->draft, decoder->strings.count, "strings");
}

static struct sample_type read_type(struct decoder *decoder, struct reader message)
{
    struct scalars type = read_scalars(decoder, message);
    return (struct sample_type){text_at(decoder, type.at[TYPE_NAME]),
                                text_at(decoder, type.at[TYPE_UNIT])};
}

static bool add_type(struct decoder *decoder, struct reader message)
{
    VECTOR_PUSH(&decoder->types, read_type(decoder, message));
    return decoder->types.count <= TYPE_LIMIT ||
           error_set(decoder->draft->error,
                     "it has more sample types than the limit of %d; split it", TYPE_LIMIT);
}

static bool set_period_type(struct decoder *decoder, struct reader message)
{
    decoder->period_type = read_type(decoder, message);
    return true;
}

static bool add_comment(struct decoder *decoder, struct reader indexes)
{
    const char *comment = text_at(decoder, reader_varint(&indexes));
    if (*comment && !decoder->draft->title)
        decoder->draft->title = comment;
    return true;
}

static bool add_mapping(struct decoder *decoder, struct reader message)
{
    struct scalars mapping = read_scalars(decoder, message);
    VECTOR_PUSH(&decoder->mappings,
                (struct mapping){string_at(decoder, mapping.at[MAPPING_FILE]),
                                 mapping.at[MAPPING_START] - mapping.at[MAPPING_OFFSET]});
    map_set(&decoder->mapping_ids, mapping.at[MAPPING_ID], (uint32_t)decoder->mappings.count);
    return draft_check_count(decoder->draft, decoder->mappings.count, "mappings");
}

static bool add_function(struct decoder *decoder, struct reader message)
{
    struct scalars function = read_scalars(decoder, message);
    uint64_t name = function.at[function.at[FUNCTION_NAME] ? FUNCTION_NAME : FUNCTION_SYSTEM_NAME];
    string_id short_file = 0;
    for (struct field field; next_field(&message, &field);)
        if (field.number == FUNCTION_SHORT_FILE && field.wire_type == WIRE_BYTES)
            short_file = tables_add_bytes(decoder->draft->tables, (const char *)field.bytes.data,
                                          field.bytes.length);
    VECTOR_PUSH(&decoder->functions,
                (struct frame){.name = string_at(decoder, name),
                               .file = string_at(decoder, function.at[FUNCTION_FILE]),
                               .short_file = short_file,
                               .first_line = (uint32_t)function.at[FUNCTION_FIRST_LINE]});
    map_set(&decoder->function_ids, function.at[FUNCTION_ID], (uint32_t)decoder->functions.count);
    return draft_check_count(decoder->draft, decoder->functions.count, "functions");
}

static struct frame name_address(struct tables *tables, struct mapping mapping, uint64_t address)
{
    SCOPED_FREE char *name =
        heap_format("%s%s0x%" PRIx64, text_base_name(tables_string(tables, mapping.file)),
                    mapping.file ? "+" : "", mapping.file ? address - mapping.bias : address);
    return (struct frame){.name = tables_add_string(tables, name), .module = mapping.file};
}

static bool add_location(struct decoder *decoder, struct reader message)
{
    struct draft *draft = decoder->draft;
    struct scalars location = read_scalars(decoder, message);
    uint32_t number = map_get(&decoder->mapping_ids, location.at[LOCATION_MAPPING]);
    struct mapping mapping = number ? decoder->mappings.items[number - 1] : (struct mapping){0};
    size_t first = decoder->frames.count;
    struct frame frame = {0};
    /* The last line is the function that the others are inlined into. */
    for (struct field field; next_field(&message, &field);) {
        if (field.number != LOCATION_LINE)
            continue;
        if (frame.name) {
            frame.flags = FRAME_INLINED;
            VECTOR_PUSH(&decoder->frames, names_add_frame(draft->tables, frame));
        }
        if (!draft_check_count(draft, decoder->frames.count, "lines"))
            return false;
        struct scalars line = read_scalars(decoder, field.bytes);
        number = map_get(&decoder->function_ids, line.at[LINE_FUNCTION]);
        decoder->damaged |= !number && line.at[LINE_FUNCTION];
        frame = number ? decoder->functions.items[number - 1] : (struct frame){0};
        frame.line = (uint32_t)line.at[LINE_NUMBER];
        frame.module = mapping.file;
    }
    if (!frame.name)
        frame = name_address(draft->tables, mapping, location.at[LOCATION_ADDRESS]);
    VECTOR_PUSH(&decoder->frames, names_add_frame(draft->tables, frame));
    VECTOR_PUSH(&decoder->locations,
                (struct location){(uint32_t)first, (uint32_t)(decoder->frames.count - first)});
    map_set(&decoder->location_ids, location.at[LOCATION_ID], (uint32_t)decoder->locations.count);
    return draft_check_count(draft, decoder->frames.count, "lines") &&
           draft_check_stack(draft, decoder->frames.count - first, "location",
                             location.at[LOCATION_ID]);
}

/* The view that a type is the time of, or NULL. */
static const char *view_of(struct sample_type type)
{
    static const char *const views[][2] = {
        {"cpu", "cpu"},   {"cpu-time", "cpu"},   {"gil", "gil"},        {"wall", "wall"},
        {"time", "wall"}, {"wall-time", "wall"}, {"wallclock", "wall"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(views) && import_unit_of_time(type.unit); i++)
        if (strcmp(type.name, views[i][0]) == 0)
            return views[i][1];
    return NULL;
}

static uint64_t to_nanoseconds(uint64_t amount, const char *unit)
{
    uint64_t product = 0;
    return __builtin_mul_overflow(amount, import_unit_of_time(unit), &product) ? UINT64_MAX
                                                                               : product;
}

/* An event has only a name, by which views know its unit. */
static bool name_tells_unit(struct sample_type type)
{
    if (strcmp(type.unit, "bytes") == 0)
        return view_unit((struct view){0, METRIC_EVENT, type.name}) == UNIT_BYTES;
    return *type.name && (!*type.unit || strcmp(type.unit, "count") == 0);
}

/* One type is time and one counts its samples. The others are events. */
static void choose_types(struct decoder *decoder, const struct scalars *profile)
{
    struct draft *draft = decoder->draft;
    const char *named = text_at(decoder, profile->at[PROFILE_DEFAULT_TYPE]);
    size_t chosen = decoder->types.count - 1;
    decoder->time_type = decoder->count_type = TYPE_LIMIT;
    for (size_t i = decoder->types.count; i-- > 0;) {
        struct sample_type type = decoder->types.items[i];
        if (strcmp(type.name, named) == 0)
            chosen = i;
        if (view_of(type))
            decoder->time_type = i;
        else if (strcmp(type.name, "samples") == 0 || strcmp(type.name, "sample") == 0)
            decoder->count_type = i;
    }
    bool has_time = decoder->time_type != TYPE_LIMIT;
    if (!has_time && decoder->types.count > 1)
        decoder->count_type = TYPE_LIMIT;
    const char *view =
        view_of(has_time ? decoder->types.items[decoder->time_type] : decoder->period_type);
    if (view && view_of(decoder->period_type))
        draft->interval = to_nanoseconds(profile->at[PROFILE_PERIOD], decoder->period_type.unit);
    draft->omits_waiting = view && strcmp(view, "wall") != 0;
    decoder->time_flags = view && !draft->omits_waiting ? 0 : SAMPLE_RUNNING;
    if (view && strcmp(view, "gil") == 0)
        decoder->time_flags |= SAMPLE_GIL;

    for (size_t i = 0; i < decoder->types.count; i++) {
        struct sample_type *type = &decoder->types.items[i];
        if (i == decoder->time_type || name_tells_unit(*type))
            continue;
        SCOPED_FREE char *name = heap_format("%s_%s", type->name, type->unit);
        type->name = tables_string(draft->tables, tables_add_string(draft->tables, name));
    }
    bool opens_on_time = chosen == decoder->time_type || chosen == decoder->count_type;
    draft->view = !opens_on_time ? decoder->types.items[chosen].name : view ? view : "cpu";
}

struct entry {
    labels_id labels;
    size_t label_count, value_count;
    uint64_t values[TYPE_LIMIT];
    const char *fault;
};

static void read_locations(struct decoder *decoder, struct reader ids, struct entry *entry)
{
    while (reader_remaining(&ids) && decoder->path.count <= DRAFT_DEPTH_LIMIT) {
        uint32_t number = map_get(&decoder->location_ids, reader_varint(&ids));
        if (!number) {
            entry->fault = "names a location that is not there";
            return;
        }
        struct location location = decoder->locations.items[number - 1];
        for (uint32_t i = 0; i < location.count; i++)
            VECTOR_PUSH(&decoder->path, decoder->frames.items[location.first + i]);
    }
}

static void read_values(struct reader values, struct entry *entry)
{
    for (; reader_remaining(&values); entry->value_count++) {
        uint64_t value = reader_varint(&values);
        entry->values[entry->value_count % TYPE_LIMIT] = value;
        if (value > INT64_MAX)
            entry->fault = "has a negative value, as in a difference of profiles";
    }
    if (values.failed)
        entry->fault = "has a damaged value";
}

static void read_label(struct decoder *decoder, struct reader message, struct entry *entry)
{
    struct tables *tables = decoder->draft->tables;
    struct scalars label = read_scalars(decoder, message);
    const char *key = text_at(decoder, label.at[LABEL_KEY]);
    if (++entry->label_count > LABEL_LIMIT)
        entry->fault = "has more labels than the limit of 1000";
    else if (label.at[LABEL_TEXT])
        entry->labels =
            tables_add_label(tables, entry->labels, key, text_at(decoder, label.at[LABEL_TEXT]));
    else
        entry->labels =
            tables_add_number_label(tables, entry->labels, key, (int64_t)label.at[LABEL_NUMBER]);
}

static bool add_values(struct decoder *decoder, const struct entry *entry, stack_id stack)
{
    struct draft *draft = decoder->draft;
    struct sample time = {.labels = entry->labels, .stack = stack, .flags = decoder->time_flags};
    for (size_t i = 0; i < decoder->types.count; i++) {
        struct sample_type type = decoder->types.items[i];
        if (i == decoder->count_type) {
            time.count = entry->values[i];
        } else if (i == decoder->time_type) {
            time.weight = to_nanoseconds(entry->values[i], type.unit);
        } else if (entry->values[i]) {
            struct sample event = {
                .count = 1,
                .weight = entry->values[i],
                .labels = tables_add_label(draft->tables, entry->labels, LABEL_EVENT, type.name),
                .stack = stack,
                .metric = METRIC_EVENT,
            };
            if (!draft_add(draft, event))
                return false;
        }
    }
    if (!time.count && draft->interval && time.weight % draft->interval == 0)
        time.count = time.weight / draft->interval;
    bool is_empty = decoder->time_type == TYPE_LIMIT ? !time.count : !time.weight;
    return is_empty || draft_add(draft, time);
}

static bool add_sample(struct decoder *decoder, struct reader message)
{
    struct draft *draft = decoder->draft;
    struct entry entry = {0};
    decoder->path.count = 0;
    decoder->sample_number++;
    for (struct field field; next_field(&message, &field);) {
        if (field.number == SAMPLE_LOCATION)
            read_locations(decoder, field.bytes, &entry);
        else if (field.number == SAMPLE_VALUE)
            read_values(field.bytes, &entry);
        else if (field.number == SAMPLE_LABEL)
            read_label(decoder, field.bytes, &entry);
    }
    decoder->damaged |= message.failed;
    if (!draft_check_count(draft, decoder->sample_number, "samples") ||
        !draft_check_stack(draft, decoder->path.count, "sample", decoder->sample_number))
        return false;
    if (entry.value_count != decoder->types.count)
        entry.fault = "does not have one value for each sample type";
    if (entry.fault) {
        draft_warn(draft, "sample", decoder->sample_number, entry.fault);
        return true;
    }
    stack_id stack = 0;
    for (size_t i = decoder->path.count; i-- > 0;)
        stack = tables_add_stack(draft->tables, stack, decoder->path.items[i]);
    return add_values(decoder, &entry, stack);
}

/* Fields come in any order, so each kind has a pass of its own. */
static bool read_each(struct decoder *decoder, uint64_t number,
                      bool (*add)(struct decoder *, struct reader))
{
    struct reader profile = decoder->profile;
    size_t start = 0;
    for (struct field field; !decoder->damaged && next_field(&profile, &field);) {
        if (field.number == number && !add(decoder, field.bytes))
            return false;
        start = decoder->damaged ? start : profile.position;
    }
    if (!decoder->damaged && !profile.failed)
        return true;
    return error_set(decoder->draft->error,
                     "this pprof profile is cut off or damaged at byte %zu of its content; fetch "
                     "or make it again",
                     start);
}

static bool read_pprof(struct input *input, struct draft *draft)
{
    while (input_fill(input))
        if (input->window.length > SIZE_LIMIT)
            return error_set(draft->error,
                             "it holds more than the limit of %zu MiB for pprof; split it",
                             SIZE_LIMIT / MIB);
    if (input->failed)
        return false;
    SCOPED(decoder_deinit)
    struct decoder decoder = {
        .draft = draft,
        .profile = reader_over(input->window.data, input->window.length),
        .period_type = {"", ""},
    };
    if (!read_each(&decoder, PROFILE_STRING, add_string) ||
        !read_each(&decoder, PROFILE_SAMPLE_TYPE, add_type) ||
        !read_each(&decoder, PROFILE_PERIOD_TYPE, set_period_type) ||
        !read_each(&decoder, PROFILE_COMMENT, add_comment) ||
        !read_each(&decoder, PROFILE_MAPPING, add_mapping) ||
        !read_each(&decoder, PROFILE_FUNCTION, add_function) ||
        !read_each(&decoder, PROFILE_LOCATION, add_location))
        return false;
    if (!decoder.types.count)
        return import_refuse(draft->error, "it is like pprof, but has no sample types");
    struct scalars profile = read_scalars(&decoder, decoder.profile);
    draft->unix_time = profile.at[PROFILE_TIME] <= INT64_MAX ? profile.at[PROFILE_TIME] : 0;
    draft->duration = profile.at[PROFILE_DURATION] <= INT64_MAX ? profile.at[PROFILE_DURATION] : 0;
    choose_types(&decoder, &profile);
    return read_each(&decoder, PROFILE_SAMPLE, add_sample);
}

/* It has no magic number, but its first fields are a Profile's, and it is not text. */
static bool recognises_pprof(const char *head, size_t length)
{
    enum {
        ENOUGH_FIELDS = 8
    };
    struct reader profile = reader_over(head, length);
    size_t count = 0;
    bool binary = false;
    for (struct field field; count < ENOUGH_FIELDS && next_field(&profile, &field); count++) {
        bool is_message = field.number <= PROFILE_STRING || field.number == PROFILE_PERIOD_TYPE;
        if (field.number > PROFILE_LAST ||
            (field.number != PROFILE_COMMENT &&
             field.wire_type != (is_message ? WIRE_BYTES : WIRE_VARINT)))
            return false;
    }
    for (size_t i = 0; i < MIN(length, 64); i++)
        binary |= (uint8_t)head[i] < '\t';
    return binary && count >= 2;
}

const struct importer importer_pprof = {"pprof", recognises_pprof, read_pprof};

/*
 * pprof's gzipped protocol buffer. It keeps to what pprof, Pyroscope and Parca all accept: ids from
 * 1 in table order, string labels only, and nothing left to symbolise.
 *
 * Concatenated messages read as one, with their repeated fields joined. So each string, function,
 * location and sample goes out as a small Profile of its own, and the whole is never in memory.
 */
#include "formats/pprof.h"

#include "analysis/roots.h"
#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/frame_text.h"
#include "formats/gzip_writer.h"
#include "formats/import/names.h"
#include "formats/wording.h"
#include "pprof.pb-c.h"

#define MARKER_CUT "<truncated>"

struct encoder {
    ProtobufCBuffer output; /* First, so that a pointer to it is one to the whole. */
    struct gzip_writer *gzip;
    size_t size;                       /* Before compression. */
    const struct pprof_limits *limits; /* Or NULL. */
    struct tables *tables;
    struct roots roots;
    struct frame_merger location_merger, function_merger;
    struct map strings, mappings, functions, locations; /* From the tables' ids to those written. */

    VECTOR(uint64_t) path;
    struct label_list label_list;
    VECTOR(Pprof__Label) labels;
    VECTOR(Pprof__Label *) label_pointers;
};

static void encoder_deinit(struct encoder *encoder)
{
    roots_deinit(&encoder->roots);
    frame_merger_deinit(&encoder->location_merger);
    frame_merger_deinit(&encoder->function_merger);
    map_deinit(&encoder->strings);
    map_deinit(&encoder->mappings);
    map_deinit(&encoder->functions);
    map_deinit(&encoder->locations);
    label_list_deinit(&encoder->label_list);
    VECTOR_DEINIT(&encoder->path);
    VECTOR_DEINIT(&encoder->labels);
    VECTOR_DEINIT(&encoder->label_pointers);
}

static void append_output(ProtobufCBuffer *output, size_t length, const uint8_t *data)
{
    struct encoder *encoder = (struct encoder *)output;
    encoder->size += length;
    gzip_writer_add(encoder->gzip, data, length);
}

/* Gives `key` the next id from 1, unless it has one. */
static bool is_new(struct map *ids, uint64_t key)
{
    if (map_get(ids, key))
        return false;
    map_set(ids, key, (uint32_t)ids->count + 1);
    return true;
}

static int64_t encode_string(struct encoder *encoder, string_id string)
{
    if (is_new(&encoder->strings, string)) {
        char *text = encoder->tables->strings.items[string];
        size_t length = encoder->limits ? text_fitting_length(text, encoder->limits->string) : 0;
        SCOPED_FREE char *cut = length && text[length] ? strndup(text, length) : NULL;
        Pprof__Profile piece = PPROF__PROFILE__INIT;
        piece.n_string_table = 1;
        piece.string_table = cut ? &cut : &text;
        pprof__profile__pack_to_buffer(&piece, &encoder->output);
    }
    return map_get(&encoder->strings, string) - 1;
}

static int64_t encode_text(struct encoder *encoder, const char *text)
{
    return encode_string(encoder, tables_add_string(encoder->tables, text));
}

/* One for each library. The first, which has no name, is for all code that is not native. */
static uint64_t encode_mapping(struct encoder *encoder, string_id module)
{
    if (is_new(&encoder->mappings, module)) {
        Pprof__Mapping mapping = PPROF__MAPPING__INIT;
        mapping.id = encoder->mappings.count;
        mapping.filename = encode_string(encoder, module);
        mapping.has_functions = mapping.has_filenames = mapping.has_line_numbers = true;
        Pprof__Profile piece = PPROF__PROFILE__INIT;
        piece.n_mapping = 1;
        piece.mapping = (Pprof__Mapping *[]){&mapping};
        pprof__profile__pack_to_buffer(&piece, &encoder->output);
    }
    return map_get(&encoder->mappings, module);
}

/* There is no system name: given one, pprof takes `<module>` for a C++ template and strips it. */
static uint64_t encode_function(struct encoder *encoder, frame_id id)
{
    id = frame_merger_choose(&encoder->function_merger, id);
    if (is_new(&encoder->functions, id)) {
        const struct frame *frame = &encoder->tables->frames.items[id];
        Pprof__Function function = PPROF__FUNCTION__INIT;
        function.id = encoder->functions.count;
        function.name = encode_string(encoder, frame->name);
        function.filename = encode_text(encoder, frame_shown_file(encoder->tables, frame, true));
        const char *short_file = names_unguessable_short_file(encoder->tables, frame);
        if (short_file && !encoder->limits)
            function.short_filename = (char *)short_file;
        function.start_line = frame->first_line;
        Pprof__Profile piece = PPROF__PROFILE__INIT;
        piece.n_function = 1;
        piece.function = (Pprof__Function *[]){&function};
        pprof__profile__pack_to_buffer(&piece, &encoder->output);
    }
    return map_get(&encoder->functions, id);
}

static uint64_t encode_location(struct encoder *encoder, frame_id id)
{
    id = frame_merger_choose(&encoder->location_merger, id);
    if (is_new(&encoder->locations, id)) {
        Pprof__Line line = PPROF__LINE__INIT;
        line.function_id = encode_function(encoder, id);
        const struct frame *frame = &encoder->tables->frames.items[id];
        line.line = frame_shown_line(frame, encoder->location_merger.lines);
        Pprof__Location location = PPROF__LOCATION__INIT;
        location.id = encoder->locations.count;
        location.mapping_id = encode_mapping(
            encoder, frame->kind == FRAME_KERNEL
                         ? tables_add_string(encoder->tables,
                                             frame_text_kernel_module(encoder->tables, frame))
                         : frame->module);
        location.n_line = 1;
        location.line = (Pprof__Line *[]){&line};
        Pprof__Profile piece = PPROF__PROFILE__INIT;
        piece.n_location = 1;
        piece.location = (Pprof__Location *[]){&location};
        pprof__profile__pack_to_buffer(&piece, &encoder->output);
    }
    return map_get(&encoder->locations, id);
}

/* A server would cut a deep stack at its leaf, where the time goes. We cut it at the root. */
static void encode_stack(struct encoder *encoder, stack_id stack)
{
    const struct pprof_limits *limits = encoder->limits;
    while (stack) {
        struct stack_node node = encoder->tables->stacks.items[stack];
        if (limits && ((node.parent && encoder->path.count + 1 >= limits->depth) ||
                       encoder->size >= limits->bytes + limits->bytes / 2))
            node = (struct stack_node){.frame = tables_add_marker(encoder->tables, MARKER_CUT)};
        uint64_t location = encode_location(encoder, node.frame);
        VECTOR_PUSH(&encoder->path, location);
        stack = node.parent;
    }
}

static void encode_labels(struct encoder *encoder, labels_id labels)
{
    encoder->labels.count = encoder->label_pointers.count = 0;
    tables_list_labels(encoder->tables, labels, &encoder->label_list);
    VECTOR_EACH (node, &encoder->label_list.all) {
        /* An empty value would read as the number 0. */
        if (!node->key || !node->value ||
            text_starts_with(tables_string(encoder->tables, node->key), "pprof::"))
            continue;
        Pprof__Label label = PPROF__LABEL__INIT;
        label.key = encode_string(encoder, node->key);
        label.str = encode_string(encoder, node->value);
        VECTOR_PUSH(&encoder->labels, label);
    }
    VECTOR_EACH (label, &encoder->labels)
        VECTOR_PUSH(&encoder->label_pointers, label);
}

static void encode_sample(struct encoder *encoder, const struct tally *tally,
                          const struct origin *origin, int64_t *values, size_t value_count)
{
    encoder->path.count = 0;
    encode_stack(encoder, tally->stack);
    encode_stack(encoder, roots_of_origin(&encoder->roots, origin->labels, origin->process));
    encode_labels(encoder, origin->labels);

    Pprof__Sample sample = PPROF__SAMPLE__INIT;
    sample.n_location_id = encoder->path.count;
    sample.location_id = encoder->path.items;
    sample.n_value = value_count;
    sample.value = values;
    sample.n_label = encoder->label_pointers.count;
    sample.label = encoder->label_pointers.items;
    Pprof__Profile piece = PPROF__PROFILE__INIT;
    piece.n_sample = 1;
    piece.sample = (Pprof__Sample *[]){&sample};
    pprof__profile__pack_to_buffer(&piece, &encoder->output);
}

static Pprof__ValueType encode_type(struct encoder *encoder, const char *type, const char *unit)
{
    Pprof__ValueType value_type = PPROF__VALUE_TYPE__INIT;
    value_type.type = encode_text(encoder, type);
    value_type.unit = encode_text(encoder, unit);
    return value_type;
}

/* Go's heap profile has both what was allocated and what is in use. The view settles one. */
static void encode_heap_header(struct encoder *encoder, const struct aggregate *aggregate,
                               struct view view)
{
    Pprof__ValueType types[] = {
        encode_type(encoder, "alloc_objects", "count"),
        encode_type(encoder, "alloc_space", "bytes"),
        encode_type(encoder, "inuse_objects", "count"),
        encode_type(encoder, "inuse_space", "bytes"),
    };
    Pprof__ValueType space = encode_type(encoder, "space", "bytes");
    SCOPED(buffer_deinit) struct buffer text = {0};
    struct allocation_sum sum = aggregate->allocations.totals[view_allocations(view)];
    wording_add_amount(&text, view, view.weighs_counts ? sum.count : sum.bytes);
    int64_t comment = encode_text(encoder, buffer_string(&text));

    Pprof__Profile piece = PPROF__PROFILE__INIT;
    piece.n_sample_type = ARRAY_LENGTH(types);
    piece.sample_type = (Pprof__ValueType *[]){&types[0], &types[1], &types[2], &types[3]};
    piece.default_sample_type =
        types[2 * view_is_of_live_allocations(view) + !view.weighs_counts].type;
    piece.period_type = &space;
    piece.period = (int64_t)MAX(aggregate->allocations.mean, 1);
    piece.n_comment = 1;
    piece.comment = &comment;
    pprof__profile__pack_to_buffer(&piece, &encoder->output);
}

static void encode_heap_samples(struct encoder *encoder, const struct aggregate *aggregate,
                                struct view view)
{
    uint32_t made = view.metric == METRIC_TEMPORARY ? METRIC_TEMPORARY : METRIC_ALLOCATED;
    uint32_t in_use = view.metric == METRIC_ALLOCATED ? METRIC_LEAKS : view.metric;
    VECTOR_EACH (tally, &aggregate->tallies) {
        const struct origin *origin = &aggregate->origins.items[tally->origin];
        if (origin->view.metric != made && origin->view.metric != in_use)
            continue;
        int64_t values[4] = {0};
        int64_t *pair = origin->view.metric == made ? values : values + 2;
        pair[0] = (int64_t)MIN(tally->allocations, INT64_MAX);
        pair[1] = (int64_t)MIN(tally->count, INT64_MAX);
        encode_sample(encoder, tally, origin, values, ARRAY_LENGTH(values));
    }
}

static void encode_header(struct encoder *encoder, const struct summary *summary, struct view view)
{
    encode_string(encoder, 0);
    Pprof__ValueType count = encode_type(encoder, "samples", "count");
    Pprof__ValueType time =
        encode_type(encoder, view.flags & SAMPLE_RUNNING ? "cpu" : view_name(view), "nanoseconds");
    encode_mapping(encoder, 0);
    int64_t title = encode_text(encoder, summary->title ? summary->title : "");

    Pprof__Profile piece = PPROF__PROFILE__INIT;
    piece.n_sample_type = 2;
    piece.sample_type = (Pprof__ValueType *[]){&count, &time};
    piece.time_nanos = MAX(summary->unix_time, 0);
    piece.duration_nanos = (int64_t)MIN(summary->duration, INT64_MAX);
    piece.period_type = &time;
    piece.period = summary->rate * (double)SECOND >= 1 ? (int64_t)(SECOND / summary->rate) : 0;
    Pprof__ValueType other = PPROF__VALUE_TYPE__INIT;
    if (view.metric != METRIC_TIME) {
        other = encode_type(encoder, view_name(view),
                            view_unit(view) == UNIT_BYTES ? "bytes" : "count");
        piece.n_sample_type = 1;
        piece.sample_type[0] = piece.period_type = &other;
        piece.period = 1;
    }
    if (view_is_of_allocations(view)) {
        piece.n_sample_type = 0;
        piece.period_type = NULL;
    }
    piece.n_comment = title ? 1 : 0;
    piece.comment = &title;
    pprof__profile__pack_to_buffer(&piece, &encoder->output);
}

static void encode_samples(struct encoder *encoder, const struct aggregate *aggregate,
                           struct view view)
{
    VECTOR_EACH (tally, &aggregate->tallies) {
        int64_t values[] = {(int64_t)tally->count, (int64_t)MIN(tally->weight, INT64_MAX)};
        if (aggregate_in_view(aggregate, tally, view))
            encode_sample(encoder, tally, &aggregate->origins.items[tally->origin], values,
                          view.metric == METRIC_TIME ? 2 : 1);
    }
}

static void encoder_init(struct encoder *encoder, struct aggregate *aggregate,
                         const struct format_options *options, FILE *stream)
{
    *encoder = (struct encoder){
        .output = {append_output},
        .gzip = gzip_writer_create(stream),
        .tables = &aggregate->tables,
        .roots = {aggregate, options->processes, options->threads},
        .location_merger = {&aggregate->tables, options->lines, .full_filenames = true},
        .function_merger = {&aggregate->tables, LINES_FUNCTION, .full_filenames = true},
    };
}

size_t pprof_write_part(const struct pprof_part *part, FILE *stream)
{
    SCOPED(encoder_deinit) struct encoder encoder = {0};
    encoder_init(&encoder, part->aggregate, &(struct format_options){.lines = LINES_EXACT}, stream);
    const struct pprof_limits *limits = encoder.limits = part->limits;
    struct summary heading = part->aggregate->summary;
    heading.unix_time += (int64_t)part->delay;
    encode_header(&encoder, &heading, part->view);

    size_t taken = 0;
    while (taken < part->count &&
           (!limits || !taken || (taken < limits->samples && encoder.size < limits->bytes))) {
        const struct pprof_sample *sample = &part->samples[taken++];
        int64_t values[] = {(int64_t)sample->count, (int64_t)MIN(sample->weight, INT64_MAX)};
        encode_sample(&encoder, &(struct tally){.stack = sample->stack},
                      &(struct origin){.labels = part->has_labels ? sample->labels : 0}, values,
                      ARRAY_LENGTH(values));
    }
    gzip_writer_finish(encoder.gzip);
    return taken;
}

static bool write_pprof(struct recording *recording, const struct format_options *options,
                        FILE *stream, struct error *error)
{
    (void)error;
    struct aggregate *aggregate = &recording->aggregate;
    SCOPED(encoder_deinit) struct encoder encoder = {0};
    encoder_init(&encoder, aggregate, options, stream);
    encode_header(&encoder, &aggregate->summary, options->view);
    if (view_is_of_allocations(options->view)) {
        encode_heap_header(&encoder, aggregate, options->view);
        encode_heap_samples(&encoder, aggregate, options->view);
    } else {
        encode_samples(&encoder, aggregate, options->view);
    }
    gzip_writer_finish(encoder.gzip);
    return true;
}

const struct format format_pprof = {
    .name = "pprof",
    .extension = "pb.gz",
    .suffixes = (const char *const[]){".pb.gz", ".pprof", NULL},
    .binary = true,
    .needs_labels = true,
    .write = write_pprof,
};

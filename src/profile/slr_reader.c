#include "profile/slr_reader.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/file.h"
#include "base/reader.h"
#include "base/scope.h"
#include "profile/slr_format.h"

/* From a segment's ids to those of the caller's tables. */
typedef VECTOR(uint32_t) translation;

struct decoder {
    struct tables *tables;
    struct sink sink;
    ZSTD_DCtx *decompressor;
    struct buffer payload, records;

    translation strings, frames, stacks, labels;
    translation label_counts; /* By the segment's ids. */
    uint64_t time;

    labels_id labels_of_start;
    uint64_t latest_time;
    bool has_outcome;
};

static void decoder_deinit(struct decoder *decoder)
{
    ZSTD_freeDCtx(decoder->decompressor);
    buffer_deinit(&decoder->payload);
    buffer_deinit(&decoder->records);
    VECTOR_DEINIT(&decoder->strings);
    VECTOR_DEINIT(&decoder->frames);
    VECTOR_DEINIT(&decoder->stacks);
    VECTOR_DEINIT(&decoder->labels);
    VECTOR_DEINIT(&decoder->label_counts);
}

static void begin_segment(struct decoder *decoder)
{
    translation *all[] = {&decoder->strings, &decoder->frames, &decoder->stacks, &decoder->labels,
                          &decoder->label_counts};
    for (size_t i = 0; i < ARRAY_LENGTH(all); i++) {
        all[i]->count = 0;
        VECTOR_PUSH(all[i], 0);
    }
    decoder->time = 0;
    ZSTD_DCtx_reset(decoder->decompressor, ZSTD_reset_session_only);
}

static uint32_t translate(struct reader *fields, const translation *ids, uint64_t id)
{
    fields->failed |= id >= ids->count;
    return fields->failed ? 0 : ids->items[id];
}

static uint32_t next_id(struct reader *fields, const translation *ids)
{
    return translate(fields, ids, reader_varint(fields));
}

static uint64_t next_time(struct decoder *decoder, struct reader *fields)
{
    decoder->time += (uint64_t)reader_signed_varint(fields);
    fields->failed |= decoder->time > INT64_MAX;
    decoder->latest_time = MAX(decoder->latest_time, decoder->time);
    return decoder->time;
}

static void decode_frame(struct decoder *decoder, struct reader *fields)
{
    struct frame frame;
    frame.kind = (uint32_t)reader_varint(fields);
    frame.flags = (uint32_t)reader_varint(fields);
    frame.name = next_id(fields, &decoder->strings);
    frame.file = next_id(fields, &decoder->strings);
    frame.short_file = next_id(fields, &decoder->strings);
    frame.module = next_id(fields, &decoder->strings);
    frame.line = (uint32_t)reader_varint(fields);
    frame.first_line = (uint32_t)reader_varint(fields);
    VECTOR_PUSH(&decoder->frames, tables_add_frame(decoder->tables, frame));
}

static void decode_stack(struct decoder *decoder, struct reader *fields)
{
    uint64_t own_parent = decoder->stacks.count - reader_varint(fields);
    stack_id parent = translate(fields, &decoder->stacks, own_parent);
    frame_id frame = next_id(fields, &decoder->frames);
    VECTOR_PUSH(&decoder->stacks, tables_add_stack(decoder->tables, parent, frame));
}

static void decode_labels(struct decoder *decoder, struct reader *fields)
{
    uint64_t own_parent = decoder->labels.count - reader_varint(fields);
    uint32_t count = translate(fields, &decoder->label_counts, own_parent) + 1;
    fields->failed |= count > SLR_LABEL_LIMIT;
    struct label_node node;
    node.parent = translate(fields, &decoder->labels, own_parent);
    node.key = next_id(fields, &decoder->strings);
    node.value = next_id(fields, &decoder->strings);
    VECTOR_PUSH(&decoder->labels, tables_add_label_node(decoder->tables, node));
    VECTOR_PUSH(&decoder->label_counts, count);
}

static void decode_sample(struct decoder *decoder, struct reader *fields)
{
    struct sample sample;
    sample.time = next_time(decoder, fields);
    sample.labels = next_id(fields, &decoder->labels);
    sample.stack = next_id(fields, &decoder->stacks);
    sample.metric = (uint32_t)reader_varint(fields);
    sample.flags = (uint32_t)reader_varint(fields);
    sample.count = reader_varint(fields);
    sample.weight = reader_varint(fields);
    sample.duration = reader_varint(fields);
    fields->failed |= !sample.count || sample.count > UINT32_MAX || sample.duration > INT64_MAX;
    /* Its end is a time too. */
    sample.duration = MIN(sample.duration, INT64_MAX - sample.time);
    if (!fields->failed && decoder->sink.sample)
        decoder->sink.sample(decoder->sink.context, &sample);
}

static void decode_counter(struct decoder *decoder, struct reader *fields)
{
    struct counter counter;
    counter.time = next_time(decoder, fields);
    counter.value = reader_signed_varint(fields);
    counter.labels = next_id(fields, &decoder->labels);
    counter.name = next_id(fields, &decoder->strings);
    if (!fields->failed && decoder->sink.counter)
        decoder->sink.counter(decoder->sink.context, &counter);
}

static void decode_event(struct decoder *decoder, struct reader *fields)
{
    struct event event;
    event.time = next_time(decoder, fields);
    event.labels = next_id(fields, &decoder->labels);
    event.kind = next_id(fields, &decoder->strings);
    event.attributes = next_id(fields, &decoder->labels);
    const char *kind = tables_string(decoder->tables, event.kind);
    if (strcmp(kind, EVENT_START) == 0)
        decoder->labels_of_start = event.labels;
    decoder->has_outcome |= strcmp(kind, EVENT_OUTCOME) == 0;
    if (!fields->failed && decoder->sink.event)
        decoder->sink.event(decoder->sink.context, &event);
}

static void send_outcome_so_far(struct decoder *decoder)
{
    struct tables *tables = decoder->tables;
    labels_id attributes = tables_add_label(tables, 0, "kind", "running");
    struct event event = {decoder->latest_time, decoder->labels_of_start,
                          tables_add_number_label(tables, attributes, "growing", 1),
                          tables_add_string(tables, EVENT_OUTCOME)};
    if (!decoder->has_outcome && decoder->sink.event)
        decoder->sink.event(decoder->sink.context, &event);
}

/* Unknown kinds of record, and fields after the known ones, are for later releases. */
static bool decode_records(struct decoder *decoder)
{
    struct reader records = reader_over(decoder->records.data, decoder->records.length);
    while (reader_remaining(&records)) {
        uint64_t kind = reader_varint(&records);
        struct reader fields = reader_slice(&records, reader_varint(&records));
        switch (kind) {
        case SLR_STRING:
            VECTOR_PUSH(
                &decoder->strings,
                tables_add_bytes(decoder->tables, (const char *)fields.data, fields.length));
            break;
        case SLR_FRAME:
            decode_frame(decoder, &fields);
            break;
        case SLR_STACK:
            decode_stack(decoder, &fields);
            break;
        case SLR_LABELS:
            decode_labels(decoder, &fields);
            break;
        case SLR_SAMPLE:
            decode_sample(decoder, &fields);
            break;
        case SLR_COUNTER:
            decode_counter(decoder, &fields);
            break;
        case SLR_EVENT:
            decode_event(decoder, &fields);
            break;
        default:
            break;
        }
        if (fields.failed)
            return false;
    }
    return true;
}

static bool decompress(struct decoder *decoder)
{
    ZSTD_inBuffer input = {decoder->payload.data, decoder->payload.length, 0};
    buffer_truncate(&decoder->records, 0);
    while (decoder->records.length <= SLR_BLOCK_LIMIT) {
        size_t start = decoder->records.length;
        size_t room = 64 * KIB;
        ZSTD_outBuffer output = {buffer_extend(&decoder->records, room), room, 0};
        if (ZSTD_isError(ZSTD_decompressStream(decoder->decompressor, &output, &input)))
            return false;
        buffer_truncate(&decoder->records, start + output.pos);
        if (input.pos == input.size && output.pos < room)
            return true;
    }
    return false;
}

static bool read_file_header(int descriptor, const char *name, struct error *error)
{
    uint8_t bytes[SLR_HEADER_SIZE];
    ssize_t got = file_read(descriptor, bytes, sizeof bytes);
    if (got < 0)
        return error_set_errno(error, errno, "cannot read %s", name);
    struct reader header = reader_over(bytes, (size_t)got);
    const uint8_t *magic = reader_bytes(&header, SLR_MAGIC_SIZE);
    uint32_t version = reader_u32(&header);
    if (header.failed || memcmp(magic, SLR_MAGIC, SLR_MAGIC_SIZE) != 0) {
        error_set(error, "cannot read %s: %s", name,
                  got ? "it is not a Sidelight recording" : "it is empty");
        return error_advise(error, "give a .slr file from `sidelight run` or `sidelight record`");
    }
    if (version != SLR_VERSION) {
        error_set(error, "cannot read %s: it has format version %" PRIu32 " and we know %d", name,
                  version, SLR_VERSION);
        return error_advise(error, "open it with the release that made it, or a later one");
    }
    return true;
}

enum block_result {
    BLOCK_WHOLE,
    BLOCK_END,
    BLOCK_TORN,
    BLOCK_UNREADABLE
};

static enum block_result read_block(int descriptor, struct slr_block_header *header,
                                    struct buffer *payload)
{
    ssize_t got = file_read(descriptor, header, sizeof *header);
    if (got <= 0)
        return got ? BLOCK_UNREADABLE : BLOCK_END;
    if ((size_t)got < sizeof *header || header->length > SLR_BLOCK_LIMIT)
        return BLOCK_TORN;
    buffer_truncate(payload, 0);
    got = file_read(descriptor, buffer_extend(payload, header->length), header->length);
    if (got < 0)
        return BLOCK_UNREADABLE;
    uint64_t seed = map_key(header->kind, header->length);
    bool whole = got == header->length &&
                 XXH3_64bits_withSeed(payload->data, payload->length, seed) == header->checksum;
    return whole ? BLOCK_WHOLE : BLOCK_TORN;
}

bool slr_read(int descriptor, const char *name, struct tables *tables, struct sink sink,
              struct slr_progress *progress, struct error *error)
{
    if (!read_file_header(descriptor, name, error))
        return false;
    SCOPED(decoder_deinit)
    struct decoder decoder = {.tables = tables, .sink = sink, .decompressor = ZSTD_createDCtx()};
    if (!decoder.decompressor)
        abort();
    ZSTD_DCtx_setParameter(decoder.decompressor, ZSTD_d_windowLogMax, SLR_WINDOW_LOG_LIMIT);
    begin_segment(&decoder);

    if (progress->start && lseek(descriptor, (off_t)progress->start, SEEK_SET) < 0)
        return error_set_errno(error, errno, "cannot read %s", name);
    progress->bytes_read = MAX(progress->start, SLR_HEADER_SIZE);
    struct slr_block_header header;
    enum block_result result = BLOCK_END;
    while ((!progress->limit || progress->bytes_read < progress->limit) &&
           (result = read_block(descriptor, &header, &decoder.payload)) == BLOCK_WHOLE) {
        if (header.kind == SLR_BLOCK_SEGMENT)
            begin_segment(&decoder);
        progress->is_growing |= header.kind == SLR_BLOCK_SUPERSEDED;
        if (header.kind == SLR_BLOCK_RECORDS &&
            !(decompress(&decoder) && decode_records(&decoder))) {
            error_set(error, "cannot read %s: the block at byte %" PRIu64 " is malformed", name,
                      progress->bytes_read);
            return error_advise(error, "`head -c %" PRIu64 "` keeps the part before it",
                                progress->bytes_read);
        }
        progress->bytes_read += sizeof header + header.length;
        if (progress->report)
            progress->report(progress->context, progress->bytes_read);
    }
    if (result == BLOCK_UNREADABLE)
        return error_set_errno(error, errno, "cannot read %s", name);
    progress->torn = result == BLOCK_TORN && !progress->is_growing;
    if (progress->is_growing)
        send_outcome_so_far(&decoder);
    return true;
}

#include "profile/slr_writer.h"

#include <errno.h>
#include <xxhash.h>
#include <zstd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "profile/slr_format.h"

/* A small window keeps the compressor under a megabyte; records repeat at short distances. */
enum {
    COMPRESSION_LEVEL = 1,
    WINDOW_LOG = 17,
    HARDER_LEVEL = 9,
    HARDER_WINDOW_LOG = 20,
    HARDER_HASH_LOG = 17,
    HARDER_LEAST_MATCH = 4,
    BLOCK_TARGET = 128 << 10
};

struct slr_writer {
    struct slr_destination destination;
    int descriptor; /* If that is the destination. */
    char *name;
    const struct tables *tables;
    ZSTD_CCtx *compressor;
    int failure; /* The errno that ended writing. */

    struct buffer records; /* Not yet compressed. */
    struct buffer blocks;  /* Scratch, for one write. */

    struct segment {
        bool announced;
        size_t strings, frames, stacks, labels; /* The highest ids written. */
        uint64_t time;                          /* Of the last record. */
    } segment;
};

static bool write_to_descriptor(void *context, const void *blocks, size_t length,
                                bool begins_segment)
{
    (void)begins_segment;
    return file_write(*(const int *)context, blocks, length);
}

struct slr_writer *slr_writer_create(int descriptor, const char *name, const struct tables *tables,
                                     struct error *error)
{
    if (!file_write(descriptor, SLR_HEADER, SLR_HEADER_SIZE)) {
        error_set_errno(error, errno, "cannot write %s", name);
        return NULL;
    }
    struct slr_writer *writer =
        slr_writer_create_for((struct slr_destination){NULL, write_to_descriptor}, name, tables);
    writer->descriptor = descriptor;
    writer->destination.context = &writer->descriptor;
    return writer;
}

struct slr_writer *slr_writer_create_for(struct slr_destination destination, const char *name,
                                         const struct tables *tables)
{
    struct slr_writer *writer = heap_allocate(1, sizeof *writer);
    writer->destination = destination;
    writer->name = heap_copy_string(name);
    writer->tables = tables;
    writer->compressor = ZSTD_createCCtx();
    if (!writer->compressor)
        abort();
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, COMPRESSION_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_windowLog, WINDOW_LOG);
    return writer;
}

void slr_writer_compress_harder(struct slr_writer *writer)
{
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel, HARDER_LEVEL);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_windowLog, HARDER_WINDOW_LOG);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_hashLog, HARDER_HASH_LOG);
    ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_minMatch, HARDER_LEAST_MATCH);
}

void slr_writer_destroy(struct slr_writer *writer)
{
    if (!writer)
        return;
    ZSTD_freeCCtx(writer->compressor);
    buffer_deinit(&writer->records);
    buffer_deinit(&writer->blocks);
    free(writer->name);
    free(writer);
}

/* Fills in the header that was left blank at `start`, for the payload that runs to the end. */
static void seal_block(struct buffer *blocks, size_t start, enum slr_block_kind kind)
{
    struct slr_block_header header = {.kind = kind};
    header.length = (uint32_t)(blocks->length - start - sizeof header);
    header.checksum = XXH3_64bits_withSeed(blocks->data + start + sizeof header, header.length,
                                           map_key(header.kind, header.length));
    memcpy(blocks->data + start, &header, sizeof header);
}

static bool compress_records(struct slr_writer *writer)
{
    ZSTD_inBuffer input = {writer->records.data, writer->records.length, 0};
    size_t left = 0;
    do {
        size_t start = writer->blocks.length;
        size_t room = ZSTD_compressBound(input.size);
        ZSTD_outBuffer output = {buffer_extend(&writer->blocks, room), room, 0};
        left = ZSTD_compressStream2(writer->compressor, &output, &input, ZSTD_e_flush);
        buffer_truncate(&writer->blocks, start + output.pos);
    } while (left && !ZSTD_isError(left));
    return !left;
}

static void write_records(struct slr_writer *writer)
{
    struct buffer *blocks = &writer->blocks;
    if (writer->records.length && !writer->failure) {
        buffer_truncate(blocks, 0);
        bool begins_segment = !writer->segment.announced;
        if (begins_segment) {
            buffer_extend(blocks, sizeof(struct slr_block_header));
            seal_block(blocks, 0, SLR_BLOCK_SEGMENT);
            writer->segment.announced = true;
        }
        size_t start = blocks->length;
        buffer_extend(blocks, sizeof(struct slr_block_header));
        bool compressed = compress_records(writer);
        seal_block(blocks, start, SLR_BLOCK_RECORDS);
        if (!compressed)
            writer->failure = ENOMEM;
        else if (!writer->destination.write(writer->destination.context, blocks->data,
                                            blocks->length, begins_segment))
            writer->failure = errno;
    }
    buffer_truncate(&writer->records, 0);
}

/* Returns where the fields begin. Records of numbers are short enough for a one-byte length. */
static size_t begin_record(struct slr_writer *writer, enum slr_record_kind kind)
{
    if (writer->records.length >= BLOCK_TARGET)
        write_records(writer);
    *buffer_extend(&writer->records, 2) = (char)kind;
    return writer->records.length;
}

static void end_record(struct slr_writer *writer, size_t start, const uint64_t *fields,
                       size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add_varint(&writer->records, fields[i]);
    writer->records.data[start - 1] = (char)(writer->records.length - start);
}

static void add_string(struct slr_writer *writer, const char *text)
{
    size_t start = begin_record(writer, SLR_STRING);
    buffer_truncate(&writer->records, start - 1);
    buffer_add_varint(&writer->records, strlen(text));
    buffer_add_string(&writer->records, text);
}

static void add_new_table_entries(struct slr_writer *writer)
{
    const struct tables *tables = writer->tables;
    struct segment *segment = &writer->segment;
    while (segment->strings + 1 < tables->strings.count)
        add_string(writer, tables->strings.items[++segment->strings]);
    while (segment->frames + 1 < tables->frames.count) {
        const struct frame *frame = &tables->frames.items[++segment->frames];
        uint64_t fields[] = {frame->kind,       frame->flags,  frame->name, frame->file,
                             frame->short_file, frame->module, frame->line, frame->first_line};
        end_record(writer, begin_record(writer, SLR_FRAME), fields, ARRAY_LENGTH(fields));
    }
    while (segment->stacks + 1 < tables->stacks.count) {
        const struct stack_node *node = &tables->stacks.items[++segment->stacks];
        uint64_t fields[] = {segment->stacks - node->parent, node->frame};
        end_record(writer, begin_record(writer, SLR_STACK), fields, ARRAY_LENGTH(fields));
    }
    while (segment->labels + 1 < tables->labels.count) {
        const struct label_node *node = &tables->labels.items[++segment->labels];
        uint64_t fields[] = {segment->labels - node->parent, node->key, node->value};
        end_record(writer, begin_record(writer, SLR_LABELS), fields, ARRAY_LENGTH(fields));
    }
}

static size_t begin_timed_record(struct slr_writer *writer, enum slr_record_kind kind,
                                 uint64_t time)
{
    add_new_table_entries(writer);
    size_t start = begin_record(writer, kind);
    buffer_add_signed_varint(&writer->records, (int64_t)(time - writer->segment.time));
    writer->segment.time = time;
    return start;
}

static void add_sample(void *context, const struct sample *sample)
{
    uint64_t fields[] = {sample->labels, sample->stack,  sample->metric,  sample->flags,
                         sample->count,  sample->weight, sample->duration};
    end_record(context, begin_timed_record(context, SLR_SAMPLE, sample->time), fields,
               ARRAY_LENGTH(fields));
}

static void add_counter(void *context, const struct counter *counter)
{
    struct slr_writer *writer = context;
    size_t start = begin_timed_record(writer, SLR_COUNTER, counter->time);
    buffer_add_signed_varint(&writer->records, counter->value);
    uint64_t fields[] = {counter->labels, counter->name};
    end_record(writer, start, fields, ARRAY_LENGTH(fields));
}

static void add_event(void *context, const struct event *event)
{
    uint64_t fields[] = {event->labels, event->kind, event->attributes};
    end_record(context, begin_timed_record(context, SLR_EVENT, event->time), fields,
               ARRAY_LENGTH(fields));
}

struct sink slr_writer_sink(struct slr_writer *writer)
{
    return (struct sink){writer, add_sample, add_counter, add_event};
}

bool slr_writer_flush(struct slr_writer *writer, struct error *error)
{
    write_records(writer);
    if (writer->failure)
        return error_set_errno(error, writer->failure, "cannot write %s", writer->name);
    return true;
}

void slr_writer_end_segment(struct slr_writer *writer)
{
    write_records(writer);
    ZSTD_CCtx_reset(writer->compressor, ZSTD_reset_session_only);
    writer->segment = (struct segment){0};
}

bool slr_writer_is_full(const struct slr_writer *writer)
{
    const struct slr_destination *destination = &writer->destination;
    return writer->segment.announced && destination->segment_is_full &&
           destination->segment_is_full(destination->context);
}

void slr_mark_superseded(int descriptor)
{
    SCOPED(buffer_deinit) struct buffer block = {0};
    buffer_extend(&block, sizeof(struct slr_block_header));
    seal_block(&block, 0, SLR_BLOCK_SUPERSEDED);
    file_write(descriptor, block.data, block.length);
}

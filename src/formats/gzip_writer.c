#include "formats/gzip_writer.h"

#include <zlib.h>

#include "base/heap.h"

enum {
    COMPRESSION_LEVEL = 4,
    GZIP_WINDOW_BITS = MAX_WBITS + 16, /* zlib's way to ask for a gzip header. */
    MEMORY_LEVEL = 8,
    PIECE_SIZE = 16 << 10,
};

struct gzip_writer {
    FILE *stream;
    z_stream deflater;
    size_t pending; /* Callers add a few bytes at a time, which zlib is slow to take. */
    uint8_t input[PIECE_SIZE];
    uint8_t output[PIECE_SIZE];
};

struct gzip_writer *gzip_writer_create(FILE *stream)
{
    struct gzip_writer *writer = heap_allocate(1, sizeof *writer);
    writer->stream = stream;
    if (deflateInit2(&writer->deflater, COMPRESSION_LEVEL, Z_DEFLATED, GZIP_WINDOW_BITS,
                     MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        abort();
    return writer;
}

static void compress_pending(struct gzip_writer *writer, int flush)
{
    z_stream *deflater = &writer->deflater;
    deflater->next_in = writer->input;
    deflater->avail_in = (uInt)writer->pending;
    do {
        deflater->next_out = writer->output;
        deflater->avail_out = PIECE_SIZE;
        deflate(deflater, flush);
        fwrite(writer->output, 1, PIECE_SIZE - deflater->avail_out, writer->stream);
    } while (!deflater->avail_out);
    writer->pending = 0;
}

void gzip_writer_add(struct gzip_writer *writer, const void *data, size_t length)
{
    for (size_t done = 0; done < length;) {
        size_t taken = MIN(length - done, PIECE_SIZE - writer->pending);
        memcpy(writer->input + writer->pending, (const uint8_t *)data + done, taken);
        writer->pending += taken;
        done += taken;
        if (writer->pending == PIECE_SIZE)
            compress_pending(writer, Z_NO_FLUSH);
    }
}

void gzip_writer_finish(struct gzip_writer *writer)
{
    compress_pending(writer, Z_FINISH);
    deflateEnd(&writer->deflater);
    free(writer);
}

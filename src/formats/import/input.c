#include "formats/import/input.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "base/text.h"

#define PIECE_SIZE (256 * KIB)
#define LINE_LIMIT (16 * MIB)

/* Profiles shrink up to a hundredfold, and deflate's best is about a thousandfold. */
#define EXPANSION_FREELY (64 * MIB)
enum {
    EXPANSION_LIMIT = 250
};

static bool check_expansion(const struct input *input)
{
    if (input->unpacked <= EXPANSION_FREELY ||
        input->unpacked / EXPANSION_LIMIT <= input->progress->bytes_read)
        return true;
    error_set(input->error,
              "it unpacks to over %d times its size, the limit past %zu MiB, as a decompression "
              "bomb does",
              EXPANSION_LIMIT, EXPANSION_FREELY / MIB);
    return error_advise(input->error, "if you trust it, gunzip it first");
}

static bool check_stream(struct input *input)
{
    int status = Z_OK;
    gzerror(input->file, &status);
    input->torn = status == Z_BUF_ERROR;
    if (status == Z_OK || input->torn)
        return true;
    if (status == Z_ERRNO)
        return error_set_errno(input->error, errno, "reading failed");
    return error_set(input->error, "its gzip stream is damaged; fetch or make the file again");
}

static bool read_piece(struct input *input, struct buffer *out)
{
    size_t start = out->length;
    int got = gzread(input->file, buffer_extend(out, PIECE_SIZE), PIECE_SIZE);
    buffer_truncate(out, start + (size_t)MAX(got, 0));
    input->unpacked += out->length - start;
    input->failed = !check_stream(input);
    if (input->failed)
        return false;
    struct slr_progress *progress = input->progress;
    progress->bytes_read = (uint64_t)MAX(gzoffset(input->file), 0);
    if (progress->report)
        progress->report(progress->context, progress->bytes_read);
    input->failed = !check_expansion(input);
    return got > 0 && !input->failed;
}

static void drop_front(struct buffer *buffer, size_t length)
{
    if (!length)
        return;
    memmove(buffer->data, buffer->data + length, buffer->length - length);
    buffer_truncate(buffer, buffer->length - length);
}

static uint32_t code_unit(const struct input *input, size_t at)
{
    const uint8_t *bytes = (const uint8_t *)input->undecoded.data + at;
    bool big = input->encoding == ENCODING_UTF16_BIG;
    return (uint32_t)bytes[!big] << 8 | bytes[big];
}

/* By hand, because a static glibc has no iconv modules. */
static void decode_utf16(struct input *input)
{
    size_t at = 0;
    for (; at + 2 <= input->undecoded.length; at += 2) {
        uint32_t point = code_unit(input, at);
        bool leads = point >> 10 == 0xd800 >> 10;
        if (leads && at + 4 > input->undecoded.length)
            break;
        if (leads && code_unit(input, at + 2) >> 10 == 0xdc00 >> 10) {
            at += 2;
            point = 0x10000 + ((point & 0x3ff) << 10 | (code_unit(input, at) & 0x3ff));
        }
        text_add_code_point(&input->window, point);
    }
    drop_front(&input->undecoded, at);
}

bool input_fill(struct input *input)
{
    drop_front(&input->window, input->position);
    input->position = 0;
    if (input->failed)
        return false;
    if (input->encoding == ENCODING_BYTES)
        return read_piece(input, &input->window);
    bool more = read_piece(input, &input->undecoded);
    decode_utf16(input);
    return more;
}

bool input_open(struct input *input, int descriptor, struct slr_progress *progress,
                struct error *error)
{
    *input = (struct input){.progress = progress, .error = error};
    int copy = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    if (copy < 0)
        return error_set_errno(error, errno, "reading failed");
    input->file = gzdopen(copy, "rb");
    if (!input->file)
        abort();
    gzbuffer(input->file, 32 * KIB);
    input_fill(input);

    const char *head = buffer_string(&input->window);
    if (text_starts_with(head, "\xef\xbb\xbf")) {
        drop_front(&input->window, 3);
    } else if (text_starts_with(head, "\xff\xfe") || text_starts_with(head, "\xfe\xff")) {
        input->encoding = *head == '\xff' ? ENCODING_UTF16_LITTLE : ENCODING_UTF16_BIG;
        buffer_add(&input->undecoded, head + 2, input->window.length - 2);
        buffer_truncate(&input->window, 0);
        decode_utf16(input);
    }
    head = buffer_string(&input->window);
    input->newline = strchr(head, '\r') && !strchr(head, '\n') ? '\r' : '\n';
    return !input->failed;
}

void input_deinit(struct input *input)
{
    if (input->file)
        gzclose(input->file);
    buffer_deinit(&input->window);
    buffer_deinit(&input->undecoded);
}

/* Reads on until the window holds the next line. Returns its length. */
static size_t find_line(struct input *input)
{
    size_t searched = 0;
    do {
        const char *start = input->window.data + input->position;
        size_t left = input->window.length - input->position;
        const char *end = memchr(start + searched, input->newline, left - searched);
        searched = end ? (size_t)(end - start) : left;
        if (searched > LINE_LIMIT) {
            input->failed = true;
            error_set(input->error,
                      "line %" PRIu64 " is longer than the limit of %zu MiB; remove that line",
                      input->line_number + 1, LINE_LIMIT / MIB);
        }
        if (end)
            break;
    } while (input_fill(input));
    return searched;
}

char *input_line(struct input *input, size_t *length)
{
    size_t size = find_line(input);
    char *line = input->window.data + input->position;
    bool ended = input->position + size < input->window.length;
    if (input->failed || (!ended && (!size || input->torn)))
        return NULL;
    input->position += size + ended;
    input->line_number++;
    while (size && (line[size - 1] == '\r' || line[size - 1] == ' ' || line[size - 1] == '\t'))
        size--;
    line[size] = '\0';
    *length = size;
    return line;
}

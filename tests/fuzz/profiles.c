/* Recordings and other tools' files, through `report` and `diff` with any options. */
#include <unistd.h>
#include <xxhash.h>

#include "base/scope.h"
#include "cli/arguments.h"
#include "formats/format.h"
#include "fuzz.h"
#include "profile/digest.h"
#include "profile/slr_format.h"
#include "profile/slr_reader.h"

extern const struct command command_report, command_diff;

enum {
    NEW_SEGMENT = 0, /* A kind of record, in inputs only. */
    RAW_BLOCK_LIMIT = 128 << 10,
};

/* One of the words, or with an index past them, none. */
#define PICK(byte, range, ...)                                                                     \
    pick(words, (byte) % (range), (const char *[]){__VA_ARGS__},                                   \
         ARRAY_LENGTH(((const char *[]){__VA_ARGS__})))

static void pick(struct buffer *words, size_t index, const char *const *choices, size_t count)
{
    if (index && index <= count)
        buffer_format(words, " %s", choices[index - 1]);
}

static void add_report_options(struct buffer *words, const uint8_t *options)
{
    const struct format *format = format_at(options[1] % 16);
    format = format ? format : &format_text;
    buffer_format(words, " -f %s", format->name);
    PICK(options[5], 12, "-t", "-s", "-t -s", "-F", "--nolineno", "--full-filenames", "--counts");
    if (format == &format_text)
        PICK(options[6], 8, "--callers", "--callees", "--by line", "--by library", "--by file");
    else if (format == &format_csv || format == &format_table)
        PICK(options[6], 8, "--by line", "--by library", "--by file", "--sort total");
}

static void run_command(const uint8_t *options, int file)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    struct buffer *words = &line;
    bool compares = options[0] % 8 == 1;
    for (int copies = compares || options[0] % 8 == 2 ? 2 : 1; copies; copies--)
        buffer_format(words, " /proc/self/fd/%d", file);
    if (compares)
        PICK(options[1], 5, "-f json", "-f flamegraph", "-f html", "--absolute");
    else
        add_report_options(words, options);
    if (options[2] % 16 < 8 && view_choice(options[2] % 16) && options[2])
        buffer_format(words, " --view %s", view_choice(options[2] % 16));
    PICK(options[3], 12, "--group-by rank", "--group-by pid --group-by thread", "--where pid=7",
         "--where rank!=0-2", "--group-by operator");
    PICK(options[4], 12, "--from 0.5", "--to 2", "--from 1 --to 3", "--from 1e9");

    char *list[32] = {0};
    char *rest = line.data + 1;
    for (size_t i = 0; rest; i++)
        list[i] = strsep(&rest, " ");
    SCOPED(arguments_deinit)
    struct arguments arguments = {compares ? &command_diff : &command_report};
    struct error error;
    REQUIRE(arguments_parse(&arguments, list, &error));
    arguments.command->run(&arguments);
}

static void add_block(struct buffer *file, uint32_t kind, const struct buffer *payload)
{
    struct slr_block_header header = {kind, (uint32_t)payload->length};
    header.checksum =
        XXH3_64bits_withSeed(payload->data, payload->length, map_key(kind, header.length));
    buffer_add(file, &header, sizeof header);
    buffer_add(file, payload->data, payload->length);
}

/* As a zstd frame that stores its bytes as they are. */
static void add_segment(struct buffer *file, const uint8_t *records, size_t length)
{
    SCOPED(buffer_deinit) struct buffer payload = {0};
    add_block(file, SLR_BLOCK_SEGMENT, &payload);
    length = MIN(length, RAW_BLOCK_LIMIT);
    buffer_add(&payload, "\x28\xb5\x2f\xfd\x00\x38", 6);
    buffer_add(&payload, &(uint32_t){(uint32_t)length << 3}, 3);
    buffer_add(&payload, records, length);
    add_block(file, SLR_BLOCK_RECORDS, &payload);
}

/* Whatever can be digested gives a sound recording. */
static void digest(int file, size_t size, uint64_t budget)
{
    struct error error;
    SCOPED_CLOSE int output = file_holding("", 0);
    if (!digest_write(&(struct digest_source){file, SLR_HEADER_SIZE, size}, 1, output, budget,
                      &error))
        return;
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    lseek(output, 0, SEEK_SET);
    REQUIRE(slr_read(output, "it", &tables, (struct sink){0}, &(struct slr_progress){0}, &error));
}

/* The input is bare records, which get their compression and checksums here. */
void fuzz_recording(struct reader input)
{
    const uint8_t *options = reader_bytes(&input, OPTION_BYTES);
    if (!options)
        return;
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    buffer_add(&bytes, SLR_HEADER, SLR_HEADER_SIZE);
    size_t start = input.position;
    while (reader_remaining(&input)) {
        uint64_t kind = reader_varint(&input);
        if (reader_bytes(&input, reader_varint(&input)) && kind == NEW_SEGMENT) {
            add_segment(&bytes, input.data + start, input.position - start);
            start = input.position;
        }
    }
    add_segment(&bytes, input.data + start, input.length - start);
    SCOPED_CLOSE int file = file_holding(bytes.data, bytes.length);
    if (options[0] % 8 == 3)
        digest(file, bytes.length, (uint64_t)options[1] * 16);
    else
        run_command(options, file);
}

void fuzz_import(struct reader input)
{
    const uint8_t *options = reader_bytes(&input, OPTION_BYTES);
    if (!options)
        return;
    SCOPED_CLOSE int file = file_holding(input.data + input.position, reader_remaining(&input));
    run_command(options, file);
}

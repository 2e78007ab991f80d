/* Collapsed stacks: a line for each distinct stack, root first, then its count. */
#include <inttypes.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/frame_text.h"

/* The format has no escapes, so whatever a reader would take for syntax is replaced. */
static void make_plain(char *text)
{
    for (char *semicolon = text; (semicolon = strchr(semicolon, ';'));)
        *semicolon = ':';
    /* A frame that ends in a space and a number reads as the two counts of a differential. */
    size_t length = strlen(text);
    while (length && text[length - 1] == ' ')
        text[--length] = '_';
    char *space = strrchr(text, ' ');
    if (space && !space[1 + strspn(space + 1, "0123456789.")])
        *space = '_';
    /* Some readers take a line that starts so for a comment. */
    if (*text == '#')
        *text = '_';
}

static char *describe(const struct tables *tables, frame_id frame,
                      const struct format_options *options)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer printable = {0};
    frame_text_add(&text, tables, frame, options->lines, options->full_filenames);
    text_add_printable(&printable, buffer_string(&text));
    char *plain = heap_copy_string(buffer_string(&printable));
    make_plain(plain);
    return plain;
}

static bool write_raw(struct recording *recording, const struct format_options *options,
                      FILE *stream, struct error *error)
{
    (void)error;
    struct aggregate *aggregate = &recording->aggregate;
    SCOPED(call_tree_deinit) struct call_tree tree = {0};
    call_tree_build(&tree, aggregate, format_tree_shape(options));
    SCOPED_FREE uint64_t *counts = call_tree_count(&tree, aggregate, options->view);

    char **texts = heap_allocate(aggregate->tables.frames.count, sizeof *texts);
    SCOPED_FREE size_t *lengths = heap_allocate((size_t)tree.depth + 1, sizeof *lengths);
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 1; i < tree.nodes.count && !ferror_unlocked(stream); i++) {
        struct call_node node = tree.nodes.items[i];
        if (!texts[node.frame])
            texts[node.frame] = describe(&aggregate->tables, node.frame, options);
        buffer_truncate(&line, lengths[node.depth - 1]);
        buffer_add_string(&line, node.depth > 1 ? ";" : "");
        buffer_add_string(&line, texts[node.frame]);
        lengths[node.depth] = line.length;
        if (counts[i])
            fprintf(stream, "%s %" PRIu64 "\n", buffer_string(&line), counts[i]);
    }
    for (size_t frame = 0; frame < aggregate->tables.frames.count; frame++)
        free(texts[frame]);
    free((void *)texts);
    return true;
}

const struct format format_raw = {
    .name = "raw",
    .extension = "txt",
    .suffixes = (const char *const[]){".txt", ".folded", ".collapsed", NULL},
    .write = write_raw,
};

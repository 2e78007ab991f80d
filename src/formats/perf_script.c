/*
 * The text of `perf script`, as stackcollapse-perf.pl and inferno read it. They keep only the first
 * event that they meet, so the view's samples come first, and other events in a second pass.
 */
#include <inttypes.h>

#include "analysis/roots.h"
#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/format.h"
#include "formats/frame_text.h"

/* No addresses are recorded. Readers tell the kernel by its module, or by its half of memory. */
#define USER_ADDRESS "               0"
#define KERNEL_ADDRESS "ffffffff80000000"

struct script {
    FILE *stream;
    struct aggregate *aggregate;
    const struct format_options *options;
    struct roots roots;
    bool second_pass;
    VECTOR(char *) lines;   /* By frame; NULL until needed. */
    VECTOR(char *) threads; /* By label set: the start of a header. */
    struct buffer event, frames;
};

static void script_deinit(struct script *script)
{
    VECTOR_EACH (line, &script->lines)
        free(*line);
    VECTOR_EACH (thread, &script->threads)
        free(*thread);
    VECTOR_DEINIT(&script->lines);
    VECTOR_DEINIT(&script->threads);
    roots_deinit(&script->roots);
    buffer_deinit(&script->event);
    buffer_deinit(&script->frames);
}

/* Appends printable text, with `_` for each of the characters that a reader would split it at. */
static void add_word(struct buffer *out, const char *text, const char *separators)
{
    size_t start = out->length;
    text_add_printable(out, text);
    for (size_t i = start; i < out->length; i++)
        if (strchr(separators, out->data[i]))
            out->data[i] = '_';
}

/*
 * inferno 0.12 looks for a Rust hash in a symbol's last 17 bytes, and panics if they begin inside a
 * character. It drops an argument list afterwards, so one of the right length is a harmless cure.
 */
static void align_ending(struct buffer *out, size_t start)
{
    enum {
        HASH_LENGTH = 17
    };
    static const char *const endings[] = {"", "()", "(.)", "(..)", "(...)"};
    for (size_t i = 0; i < ARRAY_LENGTH(endings); i++) {
        size_t length = out->length + strlen(endings[i]);
        if (length - start < HASH_LENGTH || (out->data[length - HASH_LENGTH] & 0xc0) != 0x80) {
            buffer_add_string(out, endings[i]);
            return;
        }
    }
}

/* Readers skip a symbol that starts with a parenthesis, as in an anonymous namespace. */
static void add_symbol(struct buffer *out, const char *name)
{
    size_t start = out->length;
    name += strspn(name, " ");
    text_add_printable(out, *name ? name : "[unknown]");
    align_ending(out, start);
    if (out->data[start] != '(')
        return;
    out->data[start] = '{';
    char *close = strchr(out->data + start, ')');
    if (close)
        *close = '}';
}

static void add_module(struct buffer *out, const struct script *script, const struct frame *frame)
{
    const struct tables *tables = &script->aggregate->tables;
    const char *file = frame_shown_file(tables, frame, script->options->full_filenames);
    uint32_t line = frame_shown_line(frame, script->options->lines);
    if (frame->kind == FRAME_KERNEL) {
        add_word(out, frame_text_kernel_module(tables, frame), " ()");
    } else if (frame->module) {
        add_word(out, tables_string(tables, frame->module), " ()");
    } else if (*file) {
        buffer_add_string(out, *file == '[' ? "./" : ""); /* Or it would pass for the kernel's. */
        add_word(out, file, " ()");
        if (line)
            buffer_format(out, ":%" PRIu32, line);
    } else {
        buffer_add_string(out, "[unknown]");
    }
}

static void add_frames(struct script *script, stack_id stack)
{
    const struct tables *tables = &script->aggregate->tables;
    for (; stack; stack = tables->stacks.items[stack].parent) {
        frame_id id = tables->stacks.items[stack].frame;
        VECTOR_EXTEND(&script->lines, (size_t)id + 1);
        if (!script->lines.items[id]) {
            const struct frame *frame = &tables->frames.items[id];
            struct buffer line = {0};
            buffer_format(&line, "\t%s ",
                          frame->kind == FRAME_KERNEL ? KERNEL_ADDRESS : USER_ADDRESS);
            add_symbol(&line, tables_string(tables, frame->name));
            buffer_add_string(&line, " (");
            add_module(&line, script, frame);
            buffer_add_string(&line, ")\n");
            script->lines.items[id] = line.data;
        }
        buffer_add_string(&script->frames, script->lines.items[id]);
    }
}

/* `COMMAND PID/TID`, where the command is the program's name, as the kernel has it. */
static const char *describe_thread(struct script *script, labels_id labels)
{
    VECTOR_EXTEND(&script->threads, (size_t)labels + 1);
    if (script->threads.items[labels])
        return script->threads.items[labels];
    const struct tables *tables = &script->aggregate->tables;
    const char *command = tables_label(tables, labels, LABEL_PROCESS);
    command = command ? command + strspn(command, " ") : "";
    SCOPED_FREE char *program = heap_format("%.*s", (int)strcspn(command, " "), command);
    const char *name = text_base_name(program);
    struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer fitted = {0};
    text_add_fitted(&fitted, *name ? name : "unknown", 64);
    add_word(&text, buffer_string(&fitted), " #:;");
    int64_t pid = aggregate_distinct_pid(script->aggregate, labels);
    pid = MAX(pid, 0);
    int64_t tid = tables_number_label(tables, labels, LABEL_TID,
                                      tables_number_label(tables, labels, LABEL_THREAD_ID, pid));
    /* stackcollapse-perf.pl takes two characters at least for the command. */
    buffer_format(&text, "  %5" PRId64 "/%-5" PRId64, pid, MAX(tid, 0));
    return script->threads.items[labels] = text.data;
}

static void name_event(struct script *script, const struct sample *sample)
{
    struct view view = sample->metric == METRIC_TIME
                           ? script->options->view
                           : view_of_sample(&script->aggregate->tables, sample);
    buffer_truncate(&script->event, 0);
    add_word(&script->event, view_name(view), " ");
    buffer_add_string(&script->event, sample->metric == METRIC_TIME ? "-clock" : "");
}

static void write_sample(void *context, const struct sample *sample)
{
    struct script *script = context;
    struct tables *tables = &script->aggregate->tables;
    bool in_view = view_accepts_sample(script->options->view, tables, sample);
    if (script->second_pass ? sample->metric != METRIC_EVENT : !in_view)
        return;
    name_event(script, sample);
    buffer_truncate(&script->frames, 0);
    add_frames(script, sample->stack ? sample->stack
                                     : tables_add_stack(
                                           tables, 0, tables_add_marker(tables, FRAME_NONE_NAME)));
    add_frames(script, roots_of_sample(&script->roots, sample));
    const char *thread = describe_thread(script, sample->labels);

    /* Readers take a period of 0 for 1. */
    struct view view = script->options->view;
    uint64_t weight = allocations_weigh(sample, view);
    uint64_t count = view_is_of_allocations(view) ? 1 : format_entries(sample);
    if (weight || sample->metric != METRIC_TIME)
        count = MIN(count, weight);
    uint64_t step = count > 1 ? sample->duration / (count - 1) : 0;
    for (uint64_t i = 0; i < count && !ferror_unlocked(script->stream); i++) {
        uint64_t time = sample->time + i * step;
        fprintf(script->stream, "%s %5" PRIu64 ".%06" PRIu64 ": %10" PRIu64 " %s: \n%s\n", thread,
                time / SECOND, time % SECOND / MICROSECOND, weight / count + (i < weight % count),
                script->event.data, script->frames.data);
    }
}

static bool write_perf_script(struct recording *recording, const struct format_options *options,
                              FILE *stream, struct error *error)
{
    SCOPED(script_deinit)
    struct script script = {
        .stream = stream,
        .aggregate = &recording->aggregate,
        .options = options,
        .roots = {&recording->aggregate, options->processes, options->threads},
    };
    struct sink sink = {&script, write_sample};
    if (!recording_replay(recording, sink, error))
        return false;
    script.second_pass = true;
    bool adds_events =
        options->view.metric == METRIC_TIME && recording->aggregate.summary.totals.count;
    return !adds_events || recording_replay(recording, sink, error);
}

const struct format format_perf_script = {
    .name = "perf-script",
    .extension = "perf",
    .suffixes = (const char *const[]){".perf", NULL},
    .write = write_perf_script,
};

#include "recorder/sources.h"

#include "base/clock.h"

#define LAST_WAIT SECOND

static bool is_asked(const struct sources *sources, stack_id stack)
{
    return !stack || (stack < sources->asked_stacks.count && sources->asked_stacks.items[stack]);
}

static bool may_have_source(const struct tables *tables, const struct frame *frame)
{
    const char *file = tables_string(tables, frame->file);
    /* Python's own names for code without a file are like "<string>". A native file's relative
     * name is from the folder that it was compiled in. */
    return frame->line && (frame->kind == FRAME_PYTHON ? *file && *file != '<' : *file == '/');
}

static bool is_worth_asking(const struct sources *sources, const struct frame *frame, pid_t pid)
{
    return may_have_source(sources->journal->tables, frame) &&
           !map_get(&sources->written, map_key(frame->file, frame->line)) &&
           !map_get(&sources->absent, map_key(frame->file, (uint32_t)pid));
}

static void ask(struct sources *sources, struct subject *subject, stack_id leaf)
{
    const struct tables *tables = sources->journal->tables;
    const struct stack_node *nodes = tables->stacks.items;
    VECTOR_EXTEND(&sources->asked_stacks, tables->stacks.count);
    VECTOR_EXTEND(&sources->asked_frames, tables->frames.count);
    sources->wanted.count = 0;
    for (stack_id stack = leaf; !is_asked(sources, stack); stack = nodes[stack].parent) {
        frame_id frame = nodes[stack].frame;
        if (!sources->asked_frames.items[frame] &&
            is_worth_asking(sources, &tables->frames.items[frame], subject->process.pid))
            VECTOR_PUSH(&sources->wanted, frame);
        sources->asked_frames.items[frame] = true;
    }
    if (sources->wanted.count && !source_reader_ask(sources->reader, &subject->process, tables,
                                                    sources->wanted.items, sources->wanted.count)) {
        VECTOR_EACH (frame, &sources->wanted)
            sources->asked_frames.items[*frame] = false;
        return;
    }
    for (stack_id stack = leaf; !is_asked(sources, stack); stack = nodes[stack].parent)
        sources->asked_stacks.items[stack] = true;
}

/* For the samples that no tick has shown us, such as those of tasks. */
static void pass_sample(void *context, const struct sample *sample)
{
    struct sources *sources = context;
    sources->output.sample(sources->output.context, sample);
    if (is_asked(sources, sample->stack))
        return;
    int64_t pid = tables_number_label(sources->journal->tables, sample->labels, LABEL_PID, 0);
    VECTOR_EACH (subject, &sources->family->subjects)
        if ((*subject)->process.pid == pid && subject_is_ready(*subject))
            ask(sources, *subject, sample->stack);
}

static void pass_counter(void *context, const struct counter *counter)
{
    const struct sources *sources = context;
    if (sources->output.counter)
        sources->output.counter(sources->output.context, counter);
}

static void pass_event(void *context, const struct event *event)
{
    struct sources *sources = context;
    sources->output.event(sources->output.context, event);
    /* A new segment has new ids, and must hold its own source. */
    if (strcmp(tables_string(sources->journal->tables, event->kind), EVENT_START) == 0) {
        sources->asked_stacks.count = sources->asked_frames.count = 0;
        map_clear(&sources->written);
        map_clear(&sources->absent);
        source_reader_forget(sources->reader);
    }
}

struct sink sources_init(struct sources *sources, struct journal *journal, struct family *family,
                         struct sink output)
{
    *sources = (struct sources){journal, family, output};
    sources->reader = output.event ? source_reader_create() : NULL;
    return sources->reader ? (struct sink){sources, pass_sample, pass_counter, pass_event} : output;
}

void sources_deinit(struct sources *sources)
{
    source_reader_destroy(sources->reader);
    VECTOR_DEINIT(&sources->asked_stacks);
    VECTOR_DEINIT(&sources->asked_frames);
    VECTOR_DEINIT(&sources->wanted);
    map_deinit(&sources->written);
    map_deinit(&sources->absent);
    sources->reader = NULL;
}

static void write_piece(struct sources *sources, const struct source_piece *piece)
{
    const struct journal *journal = sources->journal;
    struct tables *tables = journal->tables;
    string_id file = tables_add_string(tables, piece->file);
    if (!piece->text) {
        map_set(&sources->absent, map_key(file, (uint32_t)piece->pid), 1);
        return;
    }
    uint32_t line = piece->first_line;
    map_set(&sources->written, map_key(file, line), 1);
    for (const char *at = piece->text; (at = strchr(at, '\n')); at++)
        map_set(&sources->written, map_key(file, ++line), 1);
    labels_id attributes = tables_add_label(tables, 0, "file", piece->file);
    attributes = tables_add_number_label(tables, attributes, "line", piece->first_line);
    attributes = tables_add_label(tables, attributes, "text", piece->text);
    struct event event = {0, journal->labels, attributes, tables_add_string(tables, EVENT_SOURCE)};
    sources->output.event(sources->output.context, &event);
}

static void write_pieces(struct sources *sources, uint64_t deadline)
{
    source_piece_list pieces = source_reader_take(sources->reader, deadline);
    VECTOR_EACH (piece, &pieces) {
        write_piece(sources, piece);
        free(piece->file);
        free(piece->text);
    }
    VECTOR_DEINIT(&pieces);
}

void sources_tick(struct sources *sources)
{
    if (!sources->reader)
        return;
    /* A sample is written when it ends, which may be with its process. */
    VECTOR_EACH (subject, &sources->family->subjects) {
        VECTOR_EACH (thread, &(*subject)->due) {
            const struct journal_thread *held = &(*thread)->journal;
            if (!is_asked(sources, held->open.stack))
                ask(sources, *subject, held->open.stack);
            if (held->timed.count && !is_asked(sources, held->timed.stack))
                ask(sources, *subject, held->timed.stack);
        }
    }
    write_pieces(sources, 0);
}

void sources_finish(struct sources *sources)
{
    if (sources->reader)
        write_pieces(sources, clock_now() + LAST_WAIT);
}

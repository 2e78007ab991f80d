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
            may_have_source(tables, &tables->frames.items[frame]))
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
    sources->reader = NULL;
}

static void write_pieces(struct sources *sources, uint64_t deadline)
{
    const struct journal *journal = sources->journal;
    struct tables *tables = journal->tables;
    source_piece_list pieces = source_reader_take(sources->reader, deadline);
    VECTOR_EACH (piece, &pieces) {
        labels_id attributes = tables_add_label(tables, 0, "file", piece->file);
        attributes = tables_add_number_label(tables, attributes, "line", piece->first_line);
        attributes = tables_add_label(tables, attributes, "text", piece->text);
        struct event event = {0, journal->labels, attributes,
                              tables_add_string(tables, EVENT_SOURCE)};
        sources->output.event(sources->output.context, &event);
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

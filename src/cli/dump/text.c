#include <inttypes.h>

#include "analysis/frames.h"
#include "analysis/standings.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/dump/tasks.h"
#include "cli/dump/waits.h"
#include "cli/dump/writers.h"

#define PLAIN NULL
#define BOLD "1"
#define DIM "2"
#define GREEN "32"
#define CYAN "36"
#define BOLD_YELLOW "1;33"

enum {
    GATHERED_SHOWN = 8
};

struct page {
    const struct dump *dump;
    struct dump_style style;
    struct buffer text;
};

/* `before` is our own, and `text` may be anything. */
static void add(struct page *page, const char *before, const char *colour, const char *text)
{
    bool coloured = colour && page->style.colour;
    buffer_add_string(&page->text, before);
    if (coloured)
        buffer_format(&page->text, "\x1b[%sm", colour);
    text_add_printable(&page->text, text);
    if (coloured)
        buffer_add_string(&page->text, "\x1b[0m");
}

static void add_number(struct page *page, const char *before, const char *colour, uint64_t number)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, number);
    add(page, before, colour, text);
}

static void add_name(struct page *page, const char *before, const char *name)
{
    buffer_add_string(&page->text, before);
    add(page, "\"", PLAIN, name);
    buffer_add_byte(&page->text, '"');
}

static void end_line(struct page *page)
{
    buffer_add_byte(&page->text, '\n');
}

static void add_locals(struct page *page, const python_local_list *locals)
{
    VECTOR_EACH (local, locals) {
        if (local == locals->items || local->argument != local[-1].argument) {
            add(page, "        ", DIM, local->argument ? "Arguments:" : "Locals:");
            end_line(page);
        }
        add(page, "            ", PLAIN, local->name);
        add(page, ": ", PLAIN, local->value);
        end_line(page);
    }
}

static void add_frames(struct page *page, const dump_frame_list *frames)
{
    const struct tables *tables = &page->dump->tables;
    VECTOR_EACH (shown, frames) {
        const struct frame *frame = &tables->frames.items[shown->frame];
        add(page, "    ", GREEN, tables_string(tables, frame->name));
        if (frame->kind == FRAME_PYTHON || frame->file || frame->module) {
            add(page, " (", CYAN,
                frame_shown_file(tables, frame, page->dump->options.full_filenames));
            if (frame->line)
                add_number(page, ":", DIM, frame->line);
            buffer_add_byte(&page->text, ')');
        }
        end_line(page);
        add_locals(page, &shown->locals);
    }
}

static const char *thread_status(const struct dump *dump, const struct dump_thread *thread)
{
    if (dump->core_path)
        return thread->holds_gil ? " (gil)" : "";
    if (!thread->active)
        return " (idle)";
    return thread->holds_gil ? " (active+gil)" : " (active)";
}

static void add_thread(struct page *page, const struct dump_thread *thread)
{
    SCOPED_FREE char *id =
        thread->tid ? heap_format("%d", thread->tid) : heap_format("0x%" PRIX64, thread->ident);
    add(page, "Thread ", BOLD_YELLOW, id);
    buffer_add_string(&page->text, thread_status(page->dump, thread));
    if (thread->name)
        add_name(page, ": ", thread->name);
    end_line(page);
    add_frames(page, &thread->frames);
}

static void add_future(struct page *page, const char *before, const struct python_future *future)
{
    buffer_add_string(&page->text, before);
    if (future->kind == PYTHON_FUTURE_TASK)
        add_name(page, "task ", buffer_string(&future->name));
    else
        add(page, "", PLAIN,
            future->kind == PYTHON_FUTURE_GATHER ? "gather" : buffer_string(&future->name));
    if (future->kind == PYTHON_FUTURE_PLAIN)
        buffer_format(&page->text, " at 0x%" PRIx64, future->address);
}

static void add_task(struct page *page, const struct dump_task *task)
{
    SCOPED_FREE char *id = heap_format("0x%" PRIx64, task->address);
    add(page, "Task ", BOLD_YELLOW, id);
    buffer_format(&page->text, " (%s", dump_task_state_name(task->state));
    if (task->tid)
        buffer_format(&page->text, " in thread %d", task->tid);
    add_name(page, "): ", task->name);
    end_line(page);
    if (task->awaited.kind != PYTHON_FUTURE_NONE) {
        add_future(page, "    awaits ", &task->awaited);
        for (size_t i = 0; i < MIN(task->gathered.count, GATHERED_SHOWN); i++)
            add_future(page, i ? ", " : " of ", &task->gathered.items[i]);
        if (task->gathered.count > GATHERED_SHOWN)
            buffer_format(&page->text, " and %zu more", task->gathered.count - GATHERED_SHOWN);
        end_line(page);
    }
    add_frames(page, &task->frames);
}

static void add_heading(struct page *page, const char *title, int number, const char *text)
{
    add_number(page, title, BOLD_YELLOW, (uint64_t)number);
    add(page, ": ", PLAIN, text);
    end_line(page);
}

static void add_origin(struct page *page, const struct dump_process *process)
{
    const struct dump *dump = page->dump;
    const char *rank = tables_label(&dump->tables, process->labels, LABEL_RANK);
    if (rank)
        add(page, "Rank ", BOLD_YELLOW, rank);
    add(page, rank ? " on " : "On ", PLAIN, dump->origin_key);
    add(page, " ", BOLD_YELLOW, tables_label(&dump->tables, process->labels, dump->origin_key));
    end_line(page);
}

static void add_process(struct page *page, const struct dump_process *process)
{
    if (page->dump->origin_key)
        add_origin(page, process);
    if (page->dump->core_path)
        add_heading(page, "Signal ", page->dump->core_signal, page->dump->core_path);
    add_heading(page, "Process ", process->pid, process->command);
    if (process->java_version)
        add(page, *process->java_version ? "Java v" : "Java", BOLD, process->java_version);
    else
        add(page, process->version ? "Python v" : "No Python", BOLD,
            process->version ? process->version : "");
    if (process->executable) {
        add(page, " (", DIM, process->executable);
        buffer_add_byte(&page->text, ')');
    }
    end_line(page);
    if (process->parent)
        add_heading(page, "Parent Process ", process->parent, process->parent_command);
    end_line(page);
    for (size_t i = process->threads.count; i-- > 0;)
        add_thread(page, &process->threads.items[i]);
    if (page->dump->options.waits)
        dump_add_waits(&page->text, process);
    if (process->tasks.count)
        end_line(page);
    VECTOR_EACH (task, &process->tasks)
        add_task(page, task);
}

void dump_write_text(const struct dump *dump, struct dump_style style, FILE *stream)
{
    struct page page = {dump, style};
    SCOPED(buffer_deinit) struct buffer rule = {0};
    memset(buffer_extend(&rule, style.columns), '-', style.columns);
    VECTOR_EACH (process, &dump->processes) {
        if (page.text.length) {
            add(&page, "\n", DIM, buffer_string(&rule));
            end_line(&page);
        }
        add_process(&page, process);
    }
    fputs(buffer_string(&page.text), stream);
    buffer_deinit(&page.text);
}

#include "analysis/frames.h"
#include "base/scope.h"
#include "cli/dump/tasks.h"
#include "cli/dump/writers.h"
#include "formats/json_writer.h"

static void write_tid(struct json_writer *json, pid_t tid)
{
    if (tid)
        json_integer(json_key(json, "os_thread_id"), tid);
    else
        json_null(json_key(json, "os_thread_id"));
}

/* Pids of different machines may be equal. */
static void write_process(struct json_writer *json, const struct dump *dump,
                          const struct dump_process *process)
{
    json_integer(json_key(json, "pid"), process->pid);
    if (!dump->origin_key)
        return;
    SCOPED(label_list_deinit) struct label_list labels = {0};
    tables_list_labels(&dump->tables, process->labels, &labels);
    json_begin_object(json_key(json, "labels"));
    VECTOR_EACH (label, &labels.all)
        json_string(json_key(json, tables_string(&dump->tables, label->key)),
                    tables_string(&dump->tables, label->value));
    json_end_object(json);
}

static void write_locals(struct json_writer *json, const python_local_list *locals)
{
    json_begin_array(json);
    VECTOR_EACH (local, locals) {
        json_begin_object(json);
        json_string(json_key(json, "name"), local->name);
        json_unsigned(json_key(json, "addr"), local->address);
        json_boolean(json_key(json, "arg"), local->argument);
        json_string(json_key(json, "repr"), local->value);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_frames(struct json_writer *json, const struct dump *dump,
                         const dump_frame_list *frames)
{
    const struct tables *tables = &dump->tables;
    json_begin_array(json_key(json, "frames"));
    VECTOR_EACH (shown, frames) {
        const struct frame *frame = &tables->frames.items[shown->frame];
        const char *short_file = frame_shown_file(tables, frame, dump->options.full_filenames);
        json_begin_object(json);
        json_string(json_key(json, "name"), tables_string(tables, frame->name));
        json_string(json_key(json, "filename"), frame_shown_file(tables, frame, true));
        json_string(json_key(json, "module"),
                    frame->module ? tables_string(tables, frame->module) : NULL);
        json_string(json_key(json, "short_filename"),
                    dump->core_path || !*short_file ? NULL : short_file);
        json_unsigned(json_key(json, "line"), frame->line);
        if (dump->options.value_limit)
            write_locals(json_key(json, "locals"), &shown->locals);
        else
            json_null(json_key(json, "locals"));
        json_boolean(json_key(json, "is_entry"), shown->is_entry);
        json_boolean(json_key(json, "is_shim_entry"), shown->is_shim_entry);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_threads(struct json_writer *json, const struct dump *dump)
{
    json_begin_array(json);
    VECTOR_EACH (process, &dump->processes) {
        VECTOR_EACH (thread, &process->threads) {
            json_begin_object(json);
            write_process(json, dump, process);
            json_unsigned(json_key(json, "thread_id"), thread->ident);
            json_string(json_key(json, "thread_name"), thread->name);
            write_tid(json, thread->tid);
            json_boolean(json_key(json, "active"), thread->active);
            json_boolean(json_key(json, "owns_gil"), thread->holds_gil);
            if (dump->options.waits)
                json_string(json_key(json, "wait"), thread->wait);
            write_frames(json, dump, &thread->frames);
            json_null(json_key(json, "process_info"));
            json_end_object(json);
        }
    }
    json_end_array(json);
}

/* Leaves the object open. */
static void begin_future(struct json_writer *json, const struct python_future *future)
{
    json_begin_object(json);
    json_string(json_key(json, "kind"), dump_future_kind_name(future->kind));
    json_unsigned(json_key(json, "id"), future->address);
    json_string(json_key(json, "name"), buffer_string(&future->name));
}

static void write_awaited(struct json_writer *json, const struct dump_task *task)
{
    if (task->awaited.kind == PYTHON_FUTURE_NONE) {
        json_null(json);
        return;
    }
    begin_future(json, &task->awaited);
    json_begin_array(json_key(json, "children"));
    VECTOR_EACH (future, &task->gathered) {
        begin_future(json, future);
        json_end_object(json);
    }
    json_end_array(json);
    json_end_object(json);
}

static void write_tasks(struct json_writer *json, const struct dump *dump)
{
    json_begin_array(json);
    VECTOR_EACH (process, &dump->processes) {
        VECTOR_EACH (task, &process->tasks) {
            json_begin_object(json);
            write_process(json, dump, process);
            json_unsigned(json_key(json, "id"), task->address);
            json_string(json_key(json, "name"), task->name);
            json_string(json_key(json, "state"), dump_task_state_name(task->state));
            write_tid(json, task->tid);
            write_awaited(json_key(json, "awaits"), task);
            write_frames(json, dump, &task->frames);
            json_end_object(json);
        }
    }
    json_end_array(json);
}

void dump_write_json(const struct dump *dump, FILE *stream)
{
    struct json_writer json = {.stream = stream, .pretty = true};
    if (!dump->options.tasks) {
        write_threads(&json, dump);
        return;
    }
    json_begin_object(&json);
    write_threads(json_key(&json, "threads"), dump);
    write_tasks(json_key(&json, "tasks"), dump);
    json_end_object(&json);
}

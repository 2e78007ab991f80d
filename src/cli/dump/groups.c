#include "cli/dump/groups.h"

#include <signal.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "cli/dump/sources.h"
#include "cli/dump/watchdog.h"
#include "formats/standings.h"
#include "formats/wording.h"

#define LONGEST_NAP (250 * MILLISECOND)

enum {
    LOOKS = 11,
    STILL_LOOKS = 8, /* A wake-up among the first looks starts a stay again. */
};

struct watched_thread {
    size_t process;
    bool is_first; /* Of its process. */
    struct stay stay;
    int last_look;
};

struct watch {
    struct dump *dump;
    struct whereabouts_cache whereabouts;
    struct dump_groups *groups;
    VECTOR(pid_t) parents; /* Of its processes. */
    VECTOR(struct watched_thread) threads;
    struct map process_index, thread_index; /* To one more than the index. */
    int looks;
    uint64_t first, last;
};

static void watch_deinit(struct watch *watch)
{
    whereabouts_cache_deinit(&watch->whereabouts);
    VECTOR_DEINIT(&watch->parents);
    VECTOR_DEINIT(&watch->threads);
    map_deinit(&watch->process_index);
    map_deinit(&watch->thread_index);
}

void dump_groups_deinit(struct dump_groups *groups)
{
    VECTOR_DEINIT(&groups->processes);
    VECTOR_DEINIT(&groups->threads);
    names_deinit(&groups->unanswered);
    standings_deinit(&groups->standings);
}

static size_t note_process(struct watch *watch, const struct dump_process *process)
{
    if (!map_get(&watch->process_index, (uint64_t)process->pid)) {
        labels_id labels =
            tables_add_number_label(&watch->dump->tables, process->labels, LABEL_PID, process->pid);
        VECTOR_PUSH(&watch->groups->processes,
                    (struct watched_process){labels, 0, command_is_launcher(process->command)});
        VECTOR_PUSH(&watch->parents, process->parent);
        map_set(&watch->process_index, (uint64_t)process->pid, (uint32_t)watch->parents.count);
    }
    return map_get(&watch->process_index, (uint64_t)process->pid) - 1;
}

static void note_thread(struct watch *watch, const struct dump_process *process,
                        const struct dump_thread *seen)
{
    uint64_t key =
        seen->tid ? (uint64_t)seen->tid : seen->ident ^ map_key((uint32_t)process->pid, 0);
    if (!map_get(&watch->thread_index, key)) {
        VECTOR_PUSH(&watch->threads, (struct watched_thread){note_process(watch, process),
                                                             seen->tid == process->pid});
        map_set(&watch->thread_index, key, (uint32_t)watch->threads.count);
    }
    struct watched_thread *thread = &watch->threads.items[map_get(&watch->thread_index, key) - 1];
    struct sighting_run run = {0, !seen->active, watch->last, watch->last, 1};
    for (size_t i = seen->frames.count; i-- > 0;)
        run.stack = tables_add_stack(&watch->dump->tables, run.stack, seen->frames.items[i].frame);
    if (!stay_extend(&thread->stay, &watch->whereabouts, run)) {
        thread->stay = (struct stay){0};
        stay_extend(&thread->stay, &watch->whereabouts, run);
    }
    thread->last_look = watch->looks;
}

static bool look(struct watch *watch, const struct sampling *sampling, struct error *error)
{
    uint64_t now = clock_now();
    dump_forget_processes(watch->dump);
    if (!dump_live(watch->dump, sampling, error))
        return false;
    watch->first = watch->looks++ ? watch->first : now;
    watch->last = now;
    VECTOR_EACH (process, &watch->dump->processes)
        VECTOR_EACH (thread, &process->threads)
            note_thread(watch, process, thread);
    return true;
}

/* Returns false if told to stop. */
static bool nap_until(uint64_t deadline)
{
    for (sigset_t pending; clock_now() < deadline;) {
        if (sigpending(&pending) == 0 && sigismember(&pending, SIGINT))
            return false;
        dump_watchdog_feed();
        clock_sleep_until(MIN(deadline, clock_now() + LONGEST_NAP));
    }
    return true;
}

static struct judged_thread judge(const struct watch *watch, const struct watched_thread *thread)
{
    struct judged_thread judged = {thread->process, thread->is_first, thread->stay.stack,
                                   PROGRESS_MOVING};
    uint64_t looks = thread->stay.count + thread->stay.strays;
    if (thread->last_look < watch->looks) {
        judged.progress = PROGRESS_ENDED;
    } else if (looks > 1 && looks * LOOKS >= (uint64_t)watch->looks * STILL_LOOKS) {
        judged.progress = progress_of_stay(&thread->stay);
        judged.still_for = stay_length(&thread->stay);
    }
    return judged;
}

static const char *choose_key(const struct dump_groups *groups, const struct tables *tables)
{
    const char *pod = NULL;
    bool pods_differ = false;
    VECTOR_EACH (process, &groups->processes) {
        if (!process->is_launcher && tables_label(tables, process->labels, LABEL_RANK))
            return LABEL_RANK;
        const char *own = tables_label(tables, process->labels, "pod");
        pods_differ |= own && pod && own != pod;
        pod = own ? own : pod;
    }
    return pods_differ ? "pod" : LABEL_PID;
}

static const char *name_of(const struct tables *tables, const struct watched_process *process,
                           const char *key)
{
    return process->is_launcher ? NULL : tables_label(tables, process->labels, key);
}

static struct standing standing_of(const struct dump_groups *groups, const struct tables *tables,
                                   const struct judged_thread *thread, const char *key)
{
    const struct watched_process *process = &groups->processes.items[thread->process];
    const char *name = name_of(tables, process, key);
    bool is_helper = process->parent &&
                     name_of(tables, &groups->processes.items[process->parent - 1], key) == name;
    struct standing standing = {key,
                                name,
                                name && thread->is_first && !is_helper,
                                thread->stack,
                                thread->progress,
                                thread->still_for};
    if (!name) {
        standing.key = LABEL_PID;
        standing.name = tables_label(tables, process->labels, LABEL_PID);
    }
    return standing;
}

void dump_groups_conclude(struct dump_groups *groups, struct dump *dump, bool wants_all_ranks)
{
    struct tables *tables = &dump->tables;
    const char *key = choose_key(groups, tables);
    SCOPED(names_deinit) struct names present = {0};
    int64_t world_size = 0;
    VECTOR_EACH (thread, &groups->threads) {
        struct standing standing = standing_of(groups, tables, thread, key);
        if (standing.is_main || standing.progress != PROGRESS_ENDED)
            VECTOR_PUSH(&groups->standings.threads, standing);
        if (standing.key != key)
            continue;
        VECTOR_PUSH(&present.all, standing.name);
        labels_id labels = groups->processes.items[thread->process].labels;
        int64_t size = tables_number_label(tables, labels, LABEL_WORLD_SIZE, 0);
        world_size = MAX(world_size, size);
    }
    SCOPED(whereabouts_cache_deinit) struct whereabouts_cache whereabouts = {tables};
    standings_group(&groups->standings, &whereabouts);
    if (wants_all_ranks && strcmp(key, LABEL_RANK) == 0)
        standings_find_missing(&groups->standings, tables, &present, world_size);
}

bool dump_groups_watch(struct dump_groups *groups, struct dump *dump,
                       const struct sampling *sampling, uint64_t duration, struct error *error)
{
    SCOPED(watch_deinit) struct watch watch = {dump, {&dump->tables}, groups};
    if (!look(&watch, sampling, error))
        return false;
    /* Evenly spaced looks could fall in step with a loop, and always find it in one place. */
    static const double moments[LOOKS - 1] = {0.07, 0.19, 0.28, 0.41, 0.49,
                                              0.6,  0.73, 0.81, 0.92, 1};
    for (size_t i = 0; i < ARRAY_LENGTH(moments); i++) {
        bool goes_on = nap_until(watch.first + (uint64_t)(moments[i] * (double)duration));
        if (!look(&watch, sampling, error)) {
            error_wrap(error, "stopped watching early");
            dump_warn(dump, error);
            break;
        }
        if (!goes_on)
            break;
    }
    for (size_t i = 0; i < watch.parents.count; i++)
        groups->processes.items[i].parent =
            map_get(&watch.process_index, (uint64_t)watch.parents.items[i]);
    VECTOR_EACH (thread, &watch.threads)
        VECTOR_PUSH(&groups->threads, judge(&watch, thread));
    groups->watched = watch.last - watch.first;
    return true;
}

static void write_sentence(FILE *stream, struct buffer *text)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    buffer_add_byte(text, '.');
    text_add_printable(&printable, buffer_string(text));
    fprintf(stream, "%s\n", buffer_string(&printable));
    buffer_truncate(text, 0);
}

void dump_groups_write_text(const struct dump_groups *groups, const struct dump *dump, FILE *stream)
{
    const struct standings *standings = &groups->standings;
    SCOPED(buffer_deinit) struct buffer text = {0};
    buffer_format(&text, "Watched %zu process%s for ", groups->processes.count,
                  groups->processes.count == 1 ? "" : "es");
    wording_add_duration(&text, groups->watched);
    write_sentence(stream, &text);
    if (standings_show_hang(standings)) {
        standings_add_verdict(&text, &dump->tables, standings);
        write_sentence(stream, &text);
    }
    if (standings->missing.all.count) {
        buffer_add_string(&text, "Missing: ");
        standings_add_missing(&text, standings);
        if (!dump->origin_key)
            buffer_add_string(&text, ", which may be on other machines, or have ended");
        write_sentence(stream, &text);
    }
    if (groups->unanswered.all.count) {
        struct names unanswered = groups->unanswered;
        buffer_add_string(&text, "No answer from ");
        names_add_phrase(&text, dump->origin_key, &unanswered);
        write_sentence(stream, &text);
    }
    standings_write_text(stream, &dump->tables, standings, SIZE_MAX, dump->options.full_filenames);
}

void dump_groups_write_json(const struct dump_groups *groups, const struct dump *dump, FILE *stream)
{
    struct json_writer json = {.stream = stream, .pretty = true};
    json_begin_object(&json);
    json_integer(json_key(&json, "schema"), 1);
    json_unsigned(json_key(&json, "processes"), groups->processes.count);
    json_number(json_key(&json, "watched_seconds"), clock_seconds(groups->watched));
    standings_write_json(&json, &dump->tables, &groups->standings, dump->options.full_filenames);
    json_begin_array(json_key(&json, "unanswered"));
    VECTOR_EACH (name, &groups->unanswered.all)
        json_string(&json, *name);
    json_end_array(&json);
    json_end_object(&json);
}

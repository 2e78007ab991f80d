#include "recorder/tasks.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "runtime/python/naming.h"

#define THREAD_NAME "asyncio tasks"

enum {
    BUDGET_DIVISOR = 5, /* Of the time between ticks. */
    CACHED_PAGES = 128,
    TRAIL_LIMIT = 1 << 22, /* Steps, in all lanes. Past it, tasks are read anew at each check. */
};

/* The place of one task. When that ends it passes to another, and with it the label. */
struct lane {
    uint64_t address; /* 0 while it is vacant. */
    uint64_t checked; /* The epoch for which `seen` holds. */
    struct observation seen;
    struct trail trail;
    struct journal_thread journal;
};

struct subject_tasks {
    uint64_t program_began;
    struct python_task_list list;
    struct python_task_reader reader;
    VECTOR(struct lane) lanes;
    size_t trail_room;

    uint64_t epoch;  /* Rises whenever the process has run. */
    uint64_t listed; /* The epoch of the list. */
    size_t next;     /* The lane whose turn it is. */
    uint64_t debt;   /* Time used beyond the budget. */
    bool settled;    /* Every lane is up to date, and so is the journal. */
};

/* One subject at one tick. */
struct round {
    struct task_sampler *sampler;
    struct journal *journal;
    struct subject *subject;
    struct subject_tasks *tasks;
    uint64_t now;
};

static const struct observation nothing = {OBSERVED_NOTHING};

void task_sampler_deinit(struct task_sampler *sampler)
{
    python_objects_deinit(&sampler->objects);
    python_task_deinit(&sampler->task);
}

void subject_tasks_destroy(struct subject_tasks *tasks)
{
    if (!tasks)
        return;
    VECTOR_EACH (lane, &tasks->lanes)
        trail_deinit(&lane->trail);
    VECTOR_DEINIT(&tasks->lanes);
    python_task_list_deinit(&tasks->list);
    python_task_reader_deinit(&tasks->reader);
    free(tasks);
}

static void relist(struct round *round)
{
    struct subject_tasks *tasks = round->tasks;
    struct python_task_list *list = &tasks->list;
    python_task_list_read(list, &round->sampler->objects, &round->subject->states);
    python_task_reader_prepare(&tasks->reader, list);
    if (list->incomplete)
        journal_note(round->journal, round->now, "tasks_not_listed",
                     "At times, not all asyncio tasks could be listed, so some lack samples.");

    /* Tasks that have a lane are struck off the list, and the others take the vacant ones. */
    VECTOR_EACH (lane, &tasks->lanes) {
        uint32_t place = map_get(&list->places, lane->address);
        if (place)
            list->tasks.items[place - 1] = 0;
        else
            lane->address = 0;
    }
    size_t vacant = 0;
    bool has_new = false;
    VECTOR_EACH (task, &list->tasks) {
        if (!*task)
            continue;
        has_new = true;
        while (vacant < tasks->lanes.count && tasks->lanes.items[vacant].address)
            vacant++;
        VECTOR_EXTEND(&tasks->lanes, vacant + 1);
        struct lane *lane = &tasks->lanes.items[vacant];
        lane->address = *task;
        lane->checked = 0;
        trail_clear(&lane->trail);
    }
    /* Pages that were read before the list may have a new task, or its class, only half made. */
    if (has_new)
        python_objects_reset(&round->sampler->objects, &round->subject->runtime);
    tasks->listed = tasks->epoch;
    tasks->next = 0;
}

static stack_id add_marker(struct tables *tables, stack_id parent, const char *word,
                           const struct buffer *name)
{
    bool named = !python_task_name_is_default(buffer_string(name));
    SCOPED_FREE char *text = named ? heap_format("%s %s", word, name->data) : NULL;
    return tables_add_stack(tables, parent, tables_add_marker(tables, named ? text : word));
}

static struct observation name_task(struct round *round, struct lane *lane)
{
    const struct python_task *task = &round->sampler->task;
    struct subject *subject = round->subject;
    struct tables *tables = round->journal->tables;
    /* A running task is on its thread's stack. */
    if (task->state == PYTHON_TASK_DONE || task->state == PYTHON_TASK_RUNNING)
        return nothing;
    /* Its coroutine has returned, and it is about to be marked as done. */
    if (!task->stack.count && task->awaited.kind == PYTHON_FUTURE_NONE &&
        task->state != PYTHON_TASK_TORN)
        return nothing;
    if (task->state == PYTHON_TASK_TORN || (python_codes_refresh(subject->codes, &task->stack) &&
                                            !trail_holds(&lane->trail, subject->runtime.memory)))
        return (struct observation){OBSERVED_TORN};

    struct python_naming_request naming = {
        subject->codes, tables, add_marker(tables, 0, "task", &task->name), task->stack.count};
    stack_id stack = python_name_stack(&naming, &task->stack);
    if (task->awaited.kind == PYTHON_FUTURE_TASK &&
        !python_task_name_is_default(buffer_string(&task->awaited.name)))
        stack = add_marker(tables, stack, "awaits", &task->awaited.name);
    return (struct observation){OBSERVED_STACK, stack, SAMPLE_TASK};
}

static void check_lane(struct round *round, struct lane *lane)
{
    struct task_sampler *sampler = round->sampler;
    lane->checked = round->tasks->epoch;
    if (trail_holds(&lane->trail, sampler->objects.runtime.memory))
        return;
    round->tasks->trail_room -= lane->trail.steps.capacity;
    python_task_read(&round->tasks->reader, &sampler->objects, lane->address, &sampler->task,
                     &lane->trail);
    lane->seen = name_task(round, lane);
    if (lane->seen.kind == OBSERVED_TORN)
        trail_clear(&lane->trail);
    if (round->tasks->trail_room + lane->trail.steps.capacity > TRAIL_LIMIT)
        trail_deinit(&lane->trail);
    round->tasks->trail_room += lane->trail.steps.capacity;
}

/* Listing cannot be left half done, so what it overspends is taken from the following ticks. */
static void check_lanes(struct round *round, uint64_t budget)
{
    struct subject_tasks *tasks = round->tasks;
    if (tasks->debt >= budget) {
        tasks->debt -= budget;
        return;
    }
    python_objects_reset(&round->sampler->objects, &round->subject->runtime);
    uint64_t now = clock_now();
    uint64_t deadline = now + budget - tasks->debt;
    for (; now < deadline; now = clock_now()) {
        if (tasks->next < tasks->lanes.count) {
            struct lane *lane = &tasks->lanes.items[tasks->next++];
            if (lane->address && lane->checked != tasks->epoch)
                check_lane(round, lane);
        } else if (tasks->listed != tasks->epoch) {
            relist(round);
        } else {
            break;
        }
    }
    /* Time beyond this was more likely spent waiting for a CPU than working. */
    uint64_t most = budget + tasks->lanes.count * 2 * MICROSECOND;
    tasks->debt = now > deadline ? MIN(now - deadline, most) : 0;
}

static void label_lane(struct round *round, struct lane *lane)
{
    struct tables *tables = round->journal->tables;
    labels_id labels =
        tables_add_label(tables, round->subject->journal.labels, LABEL_THREAD, THREAD_NAME);
    lane->journal.labels =
        tables_add_number_label(tables, labels, LABEL_TASK, lane - round->tasks->lanes.items + 1);
}

static void write_lanes(struct round *round, bool cut)
{
    struct subject_tasks *tasks = round->tasks;
    struct journal *journal = round->journal;
    tasks->settled = tasks->listed == tasks->epoch;
    VECTOR_EACH (lane, &tasks->lanes) {
        bool known = lane->address && lane->checked == tasks->epoch;
        struct observation seen = known ? lane->seen : nothing;
        bool overdue = lane->address && !known;
        /* A task that has finished stays so, though the list may hold it for long. */
        bool finished = lane->seen.kind == OBSERVED_NOTHING && lane->trail.steps.count;
        journal->unwritten_losses[LOST_TASKS] += overdue && !finished;
        journal->unwritten_losses[LOST_TORN] += seen.kind == OBSERVED_TORN;
        tasks->settled &= !overdue;
        if (seen.stack && !lane->journal.labels)
            label_lane(round, lane);
        if (cut || seen.stack != lane->journal.open.stack)
            journal_turn_sample(journal, &lane->journal, seen, round->now);
    }
}

static void close_lanes(struct journal *journal, struct subject_tasks *tasks, uint64_t now)
{
    VECTOR_EACH (lane, &tasks->lanes) {
        journal_turn_sample(journal, &lane->journal, nothing, now);
        lane->journal.labels = 0;
        trail_clear(&lane->trail);
    }
    tasks->epoch++;
    tasks->settled = false;
}

/* Returns whether the subject has tasks to be checked. */
static bool follow_subject(struct task_sampler *sampler, struct journal *journal,
                           struct subject *subject, uint64_t now)
{
    bool python = subject->state == SUBJECT_PYTHON;
    if (subject->tasks && (!python || subject->tasks->program_began != subject->program_began)) {
        close_lanes(journal, subject->tasks, now);
        subject_tasks_destroy(subject->tasks);
        subject->tasks = NULL;
    }
    /* Tasks take their labels from the process, so they wait until the journal has described it. */
    if (!python || (!subject->tasks && subject->journal.descriptions != subject->descriptions))
        return false;
    if (!subject->tasks) {
        subject->tasks = heap_allocate(1, sizeof *subject->tasks);
        *subject->tasks = (struct subject_tasks){subject->program_began, .epoch = 1};
        if (!python_tasks_are_readable(&subject->runtime, &sampler->refusal))
            journal_note(journal, now, "tasks_not_sampled", sampler->refusal.message);
    }
    if (subject->runtime.layout.generator_frame < 0) {
        subject->tasks->settled = true;
    } else if (subject->moved) {
        subject->tasks->epoch++;
        subject->tasks->settled = false;
    }
    return !subject->tasks->settled;
}

void task_sampler_tick(struct task_sampler *sampler, struct journal *journal, struct family *family,
                       uint64_t now, enum journal_cut cut)
{
    if (!sampler->objects.cache.blocks)
        python_objects_init(&sampler->objects, MEMORY_PAGE, CACHED_PAGES);
    size_t unsettled = 0;
    VECTOR_EACH (subject, &family->subjects)
        unsettled += follow_subject(sampler, journal, *subject, now);

    uint64_t deadline = clock_now() + journal->interval / BUDGET_DIVISOR;
    uint64_t fair_share = journal->interval / BUDGET_DIVISOR / MAX(unsettled, 1);
    VECTOR_EACH (subject, &family->subjects) {
        struct round round = {sampler, journal, *subject, (*subject)->tasks, now};
        if (!round.tasks || (round.tasks->settled && cut != CUT_ALL))
            continue;
        if (!round.tasks->settled) {
            uint64_t left = deadline - MIN(clock_now(), deadline);
            check_lanes(&round, MAX(left / MAX(unsettled, 1), fair_share));
            unsettled--;
        }
        write_lanes(&round, cut == CUT_ALL);
    }
}

void task_sampler_end_segment(struct journal *journal, struct family *family, uint64_t now)
{
    VECTOR_EACH (subject, &family->subjects)
        if ((*subject)->tasks)
            close_lanes(journal, (*subject)->tasks, now);
}

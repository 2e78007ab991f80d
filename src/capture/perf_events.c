#include "capture/perf_events.h"

#include <strings.h>

#include "base/heap.h"
#include "base/scope.h"

#define SOFTWARE(what) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##what
#define HARDWARE(what) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##what
#define CACHE(cache, operation, result)                                                            \
    PERF_TYPE_HW_CACHE, PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |    \
                            PERF_COUNT_HW_CACHE_RESULT_##result << 16

static const struct {
    const char *name;
    uint32_t type;
    uint64_t config;
    const char *alias;
} known[] = {
    {"task-clock", SOFTWARE(TASK_CLOCK)},
    {"cpu-clock", SOFTWARE(CPU_CLOCK)},
    {"context-switches", SOFTWARE(CONTEXT_SWITCHES), "cs"},
    {"cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "migrations"},
    {"page-faults", SOFTWARE(PAGE_FAULTS), "faults"},
    {"minor-faults", SOFTWARE(PAGE_FAULTS_MIN)},
    {"major-faults", SOFTWARE(PAGE_FAULTS_MAJ)},
    {"alignment-faults", SOFTWARE(ALIGNMENT_FAULTS)},
    {"emulation-faults", SOFTWARE(EMULATION_FAULTS)},
    {"cycles", HARDWARE(CPU_CYCLES), "cpu-cycles"},
    {"instructions", HARDWARE(INSTRUCTIONS)},
    {"branches", HARDWARE(BRANCH_INSTRUCTIONS), "branch-instructions"},
    {"branch-misses", HARDWARE(BRANCH_MISSES)},
    {"cache-references", HARDWARE(CACHE_REFERENCES)},
    {"cache-misses", HARDWARE(CACHE_MISSES)},
    {"bus-cycles", HARDWARE(BUS_CYCLES)},
    {"ref-cycles", HARDWARE(REF_CPU_CYCLES)},
    {"stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), "idle-cycles-frontend"},
    {"stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND), "idle-cycles-backend"},
    {"L1-dcache-loads", CACHE(L1D, READ, ACCESS)},
    {"L1-dcache-load-misses", CACHE(L1D, READ, MISS)},
    {"L1-dcache-stores", CACHE(L1D, WRITE, ACCESS)},
    {"L1-dcache-store-misses", CACHE(L1D, WRITE, MISS)},
    {"L1-dcache-prefetches", CACHE(L1D, PREFETCH, ACCESS)},
    {"L1-dcache-prefetch-misses", CACHE(L1D, PREFETCH, MISS)},
    {"L1-icache-loads", CACHE(L1I, READ, ACCESS)},
    {"L1-icache-load-misses", CACHE(L1I, READ, MISS)},
    {"LLC-loads", CACHE(LL, READ, ACCESS)},
    {"LLC-load-misses", CACHE(LL, READ, MISS)},
    {"LLC-stores", CACHE(LL, WRITE, ACCESS)},
    {"LLC-store-misses", CACHE(LL, WRITE, MISS)},
    {"dTLB-loads", CACHE(DTLB, READ, ACCESS)},
    {"dTLB-load-misses", CACHE(DTLB, READ, MISS)},
    {"dTLB-stores", CACHE(DTLB, WRITE, ACCESS)},
    {"dTLB-store-misses", CACHE(DTLB, WRITE, MISS)},
    {"iTLB-loads", CACHE(ITLB, READ, ACCESS)},
    {"iTLB-load-misses", CACHE(ITLB, READ, MISS)},
    {"branch-loads", CACHE(BPU, READ, ACCESS)},
    {"branch-load-misses", CACHE(BPU, READ, MISS)},
    {"node-loads", CACHE(NODE, READ, ACCESS)},
    {"node-load-misses", CACHE(NODE, READ, MISS)},
    {"node-stores", CACHE(NODE, WRITE, ACCESS)},
    {"node-store-misses", CACHE(NODE, WRITE, MISS)},
};

const char *perf_event_name_at(size_t index)
{
    return index < ARRAY_LENGTH(known) ? known[index].name : NULL;
}

const char *perf_event_modifier(enum event_scope scope)
{
    return scope == SCOPE_USER ? ":u" : scope == SCOPE_KERNEL ? ":k" : "";
}

bool perf_event_is_clock(const struct perf_event *event)
{
    return event->type == PERF_TYPE_SOFTWARE &&
           (event->config == PERF_COUNT_SW_TASK_CLOCK || event->config == PERF_COUNT_SW_CPU_CLOCK);
}

bool perf_event_needs_kernel(const struct perf_event *event)
{
    return event->type == PERF_TYPE_SOFTWARE && (event->config == PERF_COUNT_SW_CONTEXT_SWITCHES ||
                                                 event->config == PERF_COUNT_SW_CPU_MIGRATIONS);
}

static bool look_up(const char *name, struct perf_event *event)
{
    for (size_t i = 0; i < ARRAY_LENGTH(known); i++) {
        if (strcasecmp(name, known[i].name) != 0 &&
            (!known[i].alias || strcasecmp(name, known[i].alias) != 0))
            continue;
        *event = (struct perf_event){.type = known[i].type, .config = known[i].config};
        snprintf(event->name, sizeof event->name, "%s", known[i].name);
        return true;
    }
    /* The processor's own code for an event. */
    size_t digits = *name == 'r' ? strspn(name + 1, "0123456789abcdefABCDEF") : 0;
    if (!digits || digits > 2 * sizeof event->config || name[1 + digits])
        return false;
    *event = (struct perf_event){.type = PERF_TYPE_RAW, .config = strtoull(name + 1, NULL, 16)};
    snprintf(event->name, sizeof event->name, "%s", name);
    return true;
}

static bool parse_event(char *word, struct perf_event *event, struct error *error)
{
    if (strpbrk(word, "{}/"))
        return error_set(error, "--event takes neither groups nor PMU/TERMS/; list the events by "
                                "name, or by code as in r01c2");
    const char *name = strsep(&word, ":");
    if (!look_up(name, event))
        return error_set(error,
                         "there is no event \"%.100s\"; --help lists the names, and tracepoints "
                         "are not among them",
                         name);
    if (!word)
        return true;
    if (!*word || word[strspn(word, "uk")])
        return error_set(error,
                         "the event %s cannot take \":%.100s\"; give :u for user space or :k for "
                         "the kernel",
                         name, word);
    event->scope = !strchr(word, 'k') ? SCOPE_USER : !strchr(word, 'u') ? SCOPE_KERNEL : SCOPE_ALL;
    if (event->scope == SCOPE_USER && perf_event_needs_kernel(event))
        return error_set(error, "%s happen in the kernel, so %s:u would always be 0; leave out :u",
                         event->name, name);
    return true;
}

bool perf_events_parse(perf_event_list *events, const char *text, struct error *error)
{
    SCOPED_FREE char *copy = heap_copy_string(text);
    for (char *rest = copy, *word; (word = strsep(&rest, ","));) {
        struct perf_event event;
        if (!parse_event(word, &event, error))
            return false;
        if (events->count == EVENT_LIMIT)
            return error_set(error, "there are more than %d events; give fewer", EVENT_LIMIT);
        VECTOR_PUSH(events, event);
    }
    return true;
}

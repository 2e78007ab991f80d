#include "analysis/oom_case.h"

enum {
    KEY_SIZE = 48
};

const char *memory_kind_counter(enum memory_kind kind)
{
    static const char *const names[MEMORY_KINDS] = {
        "memory.anon_bytes",   "memory.shmem_bytes", "memory.cache_bytes", "memory.dirty_bytes",
        "memory.kernel_bytes", "memory.swap_bytes",  "memory.held_bytes"};
    return names[kind];
}

const char *memory_kind_key(enum memory_kind kind)
{
    return memory_kind_counter(kind) + strlen("memory.");
}

/* Takes each field from the attributes, or adds it to them. */
struct carrier {
    const struct tables *from;
    struct tables *to;
    labels_id attributes;
    const char *prefix;
};

static void carry_number(struct carrier *carrier, const char *name, int64_t *value, int64_t absent)
{
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%s%s", carrier->prefix, name);
    if (carrier->to && *value != absent)
        carrier->attributes =
            tables_add_number_label(carrier->to, carrier->attributes, key, *value);
    if (carrier->to)
        return;
    int64_t found = tables_number_label(carrier->from, carrier->attributes, key, absent);
    *value = found < 0 ? absent : found;
}

static void carry_text(struct carrier *carrier, const char *name, const char **text)
{
    char key[KEY_SIZE];
    snprintf(key, sizeof key, "%s%s", carrier->prefix, name);
    if (!carrier->to)
        *text = tables_label(carrier->from, carrier->attributes, key);
    else if (*text)
        carrier->attributes = tables_add_label(carrier->to, carrier->attributes, key, *text);
}

static void carry_party(struct carrier *carrier, const char *prefix, struct oom_party *party)
{
    carrier->prefix = prefix;
    carry_number(carrier, "pid", &party->pid, NOT_MEASURED);
    carry_text(carrier, "command", &party->command);
    carry_text(carrier, "stack", &party->stack);
    carry_number(carrier, "bytes", &party->bytes, NOT_MEASURED);
    carrier->prefix = "";
}

static void carry(struct carrier *carrier, struct oom_case *it)
{
    carry_number(carrier, "limit_bytes", &it->limit, NOT_MEASURED);
    carry_number(carrier, "at_limit", &it->is_at_limit, 0);
    carry_number(carrier, "group", &it->is_group, 0);
    carry_number(carrier, "imminent", &it->is_imminent, 0);
    carry_number(carrier, "inferred", &it->is_inferred, 0);
    carry_number(carrier, "eased", &it->has_eased, 0);
    carry_text(carrier, "cause", &it->cause);
    carry_text(carrier, "phase", &it->phase);
    carry_text(carrier, "origin", &it->origin);
    carry_number(carrier, "awaited", &it->is_awaited, 0);
    carry_number(carrier, "mapped", &it->is_mapped, 0);
    carry_text(carrier, "folder", &it->folder);
    carry_text(carrier, "growth_stack", &it->growth_stack);
    carry_number(carrier, "growth_is_python", &it->growth_is_python, 0);
    carry_number(carrier, "growth_bytes", &it->growth_bytes, NOT_MEASURED);
    carry_number(carrier, "allocations_estimated", &it->are_estimated, 0);
    carry_number(carrier, "peers", &it->peers, 0);
    carry_number(carrier, "peer_bytes", &it->peer_bytes, 0);
    carry_number(carrier, "copied_bytes", &it->copied, 0);
    carry_number(carrier, "rate", &it->rate, 0);
    for (enum memory_kind kind = 0; kind < MEMORY_KINDS; kind++)
        carry_number(carrier, memory_kind_key(kind), &it->levels[kind], NOT_MEASURED);
    carry_party(carrier, "victim.", &it->victim);
    carry_party(carrier, "culprit.", &it->culprit);
    char prefix[sizeof "allocations.-2147483648."];
    for (int i = 0; i < OOM_CASE_HOLDERS; i++) {
        snprintf(prefix, sizeof prefix, "holder.%d.", i);
        carry_party(carrier, prefix, &it->holders[i]);
    }
    carrier->prefix = prefix;
    for (int i = 0; i < OOM_CASE_FILES; i++) {
        snprintf(prefix, sizeof prefix, "file.%d.", i);
        carry_text(carrier, "path", &it->files[i].path);
        carry_number(carrier, "bytes", &it->files[i].bytes, 0);
    }
    for (int i = 0; i < OOM_CASE_ALLOCATIONS; i++) {
        snprintf(prefix, sizeof prefix, "allocations.%d.", i);
        carry_text(carrier, "stack", &it->allocations[i].stack);
        carry_number(carrier, "bytes", &it->allocations[i].bytes, 0);
        carry_number(carrier, "untouched_bytes", &it->allocations[i].untouched, 0);
    }
    carrier->prefix = "";
}

struct oom_case oom_case_blank(void)
{
    static const struct tables none;
    return oom_case_read(&none, &(struct event){0});
}

labels_id oom_case_attributes(const struct oom_case *it, struct tables *tables)
{
    struct oom_case copy = *it;
    struct carrier carrier = {.to = tables, .prefix = ""};
    carry(&carrier, &copy);
    return carrier.attributes;
}

struct oom_case oom_case_read(const struct tables *tables, const struct event *event)
{
    struct oom_case it = {event->time, event->labels};
    carry(&(struct carrier){.from = tables, .attributes = event->attributes, .prefix = ""}, &it);
    it.cause = it.cause ? it.cause : CAUSE_UNKNOWN;
    return it;
}

const char *oom_case_stack(const struct oom_case *it)
{
    if (it->growth_stack && (it->growth_is_python || !it->origin))
        return it->growth_stack;
    if (it->origin)
        return it->origin;
    return it->allocations[0].stack ? it->allocations[0].stack : it->culprit.stack;
}

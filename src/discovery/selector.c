#include "discovery/selector.h"

#include <ctype.h>

#include "base/heap.h"
#include "base/text.h"

#define DIGITS "0123456789"

static bool next_rank(const char **at, uint64_t *rank)
{
    char *end = NULL;
    if (!isdigit((unsigned char)**at))
        return false;
    *rank = strtoull(*at, &end, 10);
    *at = end;
    return true;
}

/* Returns whether the list is well formed. */
static bool search_ranks(const char *at, uint64_t wanted, bool *found)
{
    do {
        uint64_t first = 0;
        if (!next_rank(&at, &first))
            return false;
        uint64_t last = first;
        bool is_range = *at == '-';
        at += is_range;
        if (is_range && (!next_rank(&at, &last) || last < first))
            return false;
        *found |= first <= wanted && wanted <= last;
    } while (*at++ == ',');
    return !at[-1];
}

bool selector_has_rank(const struct selector *selector, const char *rank)
{
    uint64_t number = 0;
    bool found = false;
    return rank && next_rank(&rank, &number) && search_ranks(selector->ranks, number, &found) &&
           found;
}

static bool is_slurm_job(const char *text)
{
    size_t length = strspn(text, DIGITS "_+");
    if (!isdigit((unsigned char)text[0]) || !strchr(".", text[length]))
        return false;
    const char *step = text + length + 1;
    return !text[length] || strcmp(step, "batch") == 0 || (*step && !step[strspn(step, DIGITS)]);
}

static bool compile_pattern(struct selector *selector, struct error *error)
{
    selector->pattern = heap_allocate(1, sizeof *selector->pattern);
    int failure = regcomp(selector->pattern, selector->match, REG_EXTENDED | REG_NOSUB);
    if (!failure)
        return true;
    char reason[128];
    regerror(failure, selector->pattern, reason, sizeof reason);
    free(selector->pattern);
    selector->pattern = NULL;
    return error_set(error,
                     "--match cannot be \"%s\": %s; give a regular expression as for `grep -E`",
                     selector->match, reason);
}

bool selector_prepare(struct selector *selector, struct error *error)
{
    bool found = false;
    if (selector->ranks && !search_ranks(selector->ranks, 0, &found))
        return error_set(error, "--rank cannot be \"%s\"; give a list such as 0,4-7",
                         selector->ranks);
    if (selector->slurm_job && !is_slurm_job(selector->slurm_job))
        return error_set(error, "--slurm-job cannot be \"%s\"; give JOB or JOB.STEP, such as 812.0",
                         selector->slurm_job);
    /* Kubernetes gives ids as containerd://ID. */
    if (selector->container && strstr(selector->container, "://"))
        selector->container = strstr(selector->container, "://") + strlen("://");
    /* An empty value is mostly a variable that was not set, and would match everything. */
    const char *const values[] = {selector->match, selector->container, selector->cgroup};
    static const char *const names[] = {"match", "container", "cgroup"};
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++)
        if (values[i] && !*values[i])
            return error_set(error, "--%s cannot be empty; give a value, or use --all", names[i]);
    return !selector->match || compile_pattern(selector, error);
}

void selector_deinit(struct selector *selector)
{
    if (selector->pattern)
        regfree(selector->pattern);
    free(selector->pattern);
    VECTOR_DEINIT(&selector->pids);
    *selector = (struct selector){0};
}

bool selector_filters(const struct selector *selector)
{
    return selector->match || selector->container || selector->cgroup || selector->slurm_job ||
           selector->ranks || selector->flyte || selector->flink;
}

bool selector_asks_for_role(const struct selector *selector)
{
    return selector->slurm_job || selector->ranks || selector->flyte || selector->flink;
}

bool selector_takes_any(const struct selector *selector)
{
    return selector->any_program && (selector->all || selector_filters(selector)) &&
           !selector_asks_for_role(selector);
}

void selector_describe(const struct selector *selector, struct buffer *out)
{
    buffer_add_string(out, selector->flyte                ? "Flyte task"
                           : selector->flink              ? "Flink TaskManager"
                           : selector_takes_any(selector) ? "process"
                                                          : "Python or Java job");
    if (selector->ranks)
        buffer_format(out, " with rank %s", selector->ranks);
    if (selector->slurm_job)
        buffer_format(out, " in Slurm job %s", selector->slurm_job);
    if (selector->container)
        buffer_format(out, " in container %s", selector->container);
    if (selector->cgroup)
        buffer_format(out, " in cgroup %s", selector->cgroup);
    if (selector->match)
        buffer_format(out, " that matches \"%s\"", selector->match);
    VECTOR_EACH (pid, &selector->pids)
        buffer_format(out, "%s %d", pid == selector->pids.items ? " in or below process" : ",",
                      *pid);
}

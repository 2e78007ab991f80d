/*
 * Puts the records of a step in order before they are written. Neighbours then differ in little but
 * their stacks, and compress to two thirds of what they would in the order of their making.
 */
#include "memory/ledger_parts.h"

void ledger_restore_names(struct ledger *ledger, struct ledger_names *names)
{
    if (names->are_own)
        *names = (struct ledger_names){copier_labels(&ledger->from_own, names->labels),
                                       copier_stack(&ledger->from_own, names->stack)};
}

void records_add(struct ledger_process *process, uint32_t index, struct sum sum, struct entry entry)
{
    if (!sum.bytes && !sum.count)
        return;
    struct site *site = &process->sites.items[index];
    ledger_restore_names(process->ledger, &site->names);
    struct sample sample = {.time = entry.from,
                            .duration = MAX(entry.to, entry.from) - entry.from,
                            .count = MIN(MAX(sum.count, 1), UINT32_MAX),
                            .weight = sum.bytes,
                            .labels = site->names.labels,
                            .stack = site->names.stack,
                            .metric = entry.metric,
                            .flags =
                                site->flags | entry.flags | (sum.count ? 0 : SAMPLE_UNCOUNTED)};
    VECTOR_PUSH(&process->ledger->records, sample);
}

static int order(uint64_t left, uint64_t right)
{
    return (left > right) - (left < right);
}

/* By when they take effect, deaths first: a file that ends within a step shows no false peak. */
static int compare_records(const void *one, const void *other)
{
    const struct sample *left = one;
    const struct sample *right = other;
    int found = order(left->time + left->duration, right->time + right->duration);
    found = found ? found : order(left->metric != METRIC_FREED, right->metric != METRIC_FREED);
    found = found ? found : order(left->time, right->time);
    found = found ? found : order(left->metric, right->metric);
    found = found ? found : order(left->flags, right->flags);
    found = found ? found : order(left->labels, right->labels);
    found = found ? found : order(left->count, right->count);
    found = found ? found : order(left->weight, right->weight);
    return found ? found : order(left->stack, right->stack);
}

void records_write(struct ledger *ledger)
{
    if (ledger->records.count)
        qsort(ledger->records.items, ledger->records.count, sizeof *ledger->records.items,
              compare_records);
    VECTOR_EACH (record, &ledger->records)
        ledger->sink.sample(ledger->sink.context, record);
    VECTOR_DEINIT(&ledger->records);
}

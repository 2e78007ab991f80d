#include "analysis/evidence.h"

#include <math.h>
#include <xxhash.h>

#include "base/clock.h"

/* One wait alone shows no scatter. It is taken to repeat to within this fraction of itself. */
#define LONE_WAIT_SCATTER 0.1
#define ASSUMED_INTERVAL 0.01

struct open_wait {
    uint32_t cell; /* One more than the index, or 0. Of its latest sample. */
    uint64_t place;
    double length;
    uint64_t woken; /* Running samples since the last of its own. */
    bool listed;
};

void evidence_add(struct evidence *sum, const struct evidence *more)
{
    sum->amount += more->amount;
    sum->sampling_variance += more->sampling_variance;
    sum->waits += more->waits;
    sum->waited += more->waited;
    sum->wait_squares += more->wait_squares;
    sum->longest_wait = fmax(sum->longest_wait, more->longest_wait);
}

double evidence_variance(const struct evidence *evidence, const struct evidence *other)
{
    double count = evidence->waits;
    if (count < 1)
        return evidence->sampling_variance;
    double mean = evidence->waited / count;
    /* A few lengths may agree by luck, so one more is supposed that is as far off as it is long. */
    double of_lengths = count < 2
                            ? pow(LONE_WAIT_SCATTER * mean, 2)
                            : fmax(evidence->wait_squares - count * mean * mean, 0) + mean * mean;
    /* Their number may vary as Poisson's does, but has not where the other's is the same. */
    double of_count = count < 2 && other->waits < 2 ? 0 : fmin(count, pow(count - other->waits, 2));
    return evidence->sampling_variance + of_lengths + of_count * mean * mean;
}

double evidence_variance_apart(const struct evidence *evidence, const struct evidence *other)
{
    struct evidence rests[] = {*evidence, *other};
    for (struct evidence *rest = rests; rest < rests + ARRAY_LENGTH(rests); rest++) {
        rest->waits -= rest->longest_wait > 0;
        rest->waited -= rest->longest_wait;
        rest->wait_squares -= pow(rest->longest_wait, 2);
    }
    return evidence_variance(&rests[0], &rests[1]) +
           pow(LONE_WAIT_SCATTER * evidence->longest_wait, 2);
}

/* Bonferroni's correction, on both tails of a normal distribution. */
double evidence_threshold(double chance, size_t comparisons)
{
    double low = 0;
    double high = 16;
    for (int step = 0; step < 20; step++) {
        double middle = (low + high) / 2;
        if (erfc(middle / M_SQRT2) * (double)comparisons > chance)
            low = middle;
        else
            high = middle;
    }
    return high;
}

double evidence_amount(const struct sample *sample)
{
    if (sample->metric != METRIC_TIME)
        return (double)sample->weight;
    return sample->weight ? clock_seconds(sample->weight)
                          : (double)sample->count * ASSUMED_INTERVAL;
}

void thread_numbers_deinit(struct thread_numbers *numbers)
{
    map_deinit(&numbers->by_labels);
    map_deinit(&numbers->by_identity);
}

uint32_t thread_number(struct thread_numbers *numbers, labels_id labels)
{
    uint32_t number = map_get(&numbers->by_labels, labels);
    if (number)
        return number - 1;
    const struct tables *tables = &numbers->aggregate->tables;
    const char *tid = tables_label(tables, labels, LABEL_TID);
    const char *identity[] = {tables_label(tables, labels, LABEL_RECORDING), /* All interned. */
                              tables_label(tables, labels, LABEL_PID),
                              tid ? tid : tables_label(tables, labels, LABEL_THREAD_ID),
                              tables_label(tables, labels, LABEL_TASK)};
    uint64_t key = XXH3_64bits((const void *)identity, sizeof identity);
    if (!map_get(&numbers->by_identity, key))
        map_set(&numbers->by_identity, key, (uint32_t)numbers->by_identity.count + 1);
    number = map_get(&numbers->by_identity, key);
    map_set(&numbers->by_labels, labels, number);
    return number - 1;
}

void evidence_collector_deinit(struct evidence_collector *collector)
{
    VECTOR_DEINIT(&collector->cells);
    VECTOR_DEINIT(&collector->waits);
    VECTOR_DEINIT(&collector->waiting);
    map_deinit(&collector->cell_index);
}

static void end_wait(struct evidence_collector *collector, struct open_wait *wait)
{
    if (wait->cell)
        evidence_add(&collector->cells.items[wait->cell - 1].evidence,
                     &(struct evidence){0, 0, 1, 0, wait->length * wait->length, wait->length});
    *wait = (struct open_wait){.listed = wait->listed};
}

void evidence_collect(struct evidence_collector *collector, uint32_t owner, uint32_t thread,
                      uint64_t place, const struct sample *sample)
{
    uint32_t cell = map_get(&collector->cell_index, map_key(owner, sample->stack));
    if (!cell) {
        VECTOR_PUSH(&collector->cells, (struct evidence_cell){owner, sample->stack});
        cell = (uint32_t)collector->cells.count;
        map_set(&collector->cell_index, map_key(owner, sample->stack), cell);
    }
    double amount = evidence_amount(sample);
    evidence_add(&collector->cells.items[cell - 1].evidence,
                 &(struct evidence){amount, amount * amount / (double)sample->count});

    VECTOR_EXTEND(&collector->waits, (size_t)thread + 1);
    struct open_wait *wait = &collector->waits.items[thread];
    if (sample->metric != METRIC_TIME || sample->flags & (SAMPLE_RUNNING | SAMPLE_QUEUED)) {
        wait->woken += sample->count;
        return;
    }
    collector->cells.items[cell - 1].evidence.waited += amount;
    if (wait->place != place || wait->woken > WAKE_UP_SAMPLES)
        end_wait(collector, wait);
    if (!wait->listed)
        VECTOR_PUSH(&collector->waiting, thread);
    *wait = (struct open_wait){cell, place, wait->length + amount, .listed = true};
}

void evidence_collector_close(struct evidence_collector *collector)
{
    VECTOR_EACH (thread, &collector->waiting) {
        end_wait(collector, &collector->waits.items[*thread]);
        collector->waits.items[*thread].listed = false;
    }
    collector->waiting.count = 0;
}

void evidence_collector_clear(struct evidence_collector *collector)
{
    evidence_collector_close(collector);
    collector->cells.count = 0;
    map_clear(&collector->cell_index);
}

/*
 * How much of something was seen, and how far chance alone could have moved that.
 *
 * Samples of a running thread are taken as independent draws. Those of a waiting thread are not: a
 * hundred samples of one sleep are one fact. So waits count by their number and by how their
 * lengths scatter.
 */
#pragma once

#include "analysis/aggregate.h"

/* Amounts are seconds for time, and otherwise in the view's unit. All zeroes is nothing. */
struct evidence {
    double amount;
    double sampling_variance; /* What it would be if every sample were independent. */
    double waits, waited, wait_squares, longest_wait;
};

void evidence_add(struct evidence *sum, const struct evidence *more);

/* Of the amount. `other` is what it is to be compared with. */
double evidence_variance(const struct evidence *evidence, const struct evidence *other);

/* The same, with the longest wait taken as an event of its own, such as a wait at the start. */
double evidence_variance_apart(const struct evidence *evidence, const struct evidence *other);

/* The standard deviations that any of so many comparisons exceeds by chance this seldom. */
double evidence_threshold(double chance, size_t comparisons);

double evidence_amount(const struct sample *sample);

/* Numbers threads from 0, whatever else their labels say. Set the first member; zero the rest. */
struct thread_numbers {
    struct aggregate *aggregate;
    struct map by_labels, by_identity;
};

void thread_numbers_deinit(struct thread_numbers *numbers);
uint32_t thread_number(struct thread_numbers *numbers, labels_id labels);

struct evidence_cell {
    uint32_t owner; /* Any number of the caller's. */
    stack_id stack;
    struct evidence evidence;
};

/* Gathers evidence by owner and stack. All zeroes is an empty one. */
struct evidence_collector {
    VECTOR(struct evidence_cell) cells;

    struct map cell_index;
    VECTOR(struct open_wait) waits; /* By thread. */
    VECTOR(uint32_t) waiting;       /* Threads that may have one open. */
};

void evidence_collector_deinit(struct evidence_collector *collector);

/* A thread's samples must come in order. A wait goes on, whatever the stack, while `place` does. */
void evidence_collect(struct evidence_collector *collector, uint32_t owner, uint32_t thread,
                      uint64_t place, const struct sample *sample);

/* Ends the waits that are open, after which the cells are complete. */
void evidence_collector_close(struct evidence_collector *collector);

/* Closes, and forgets the cells. */
void evidence_collector_clear(struct evidence_collector *collector);

/* The most running samples in a row that are a wake-up, and not the end of a wait. */
enum {
    WAKE_UP_SAMPLES = 2
};

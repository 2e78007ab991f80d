/*
 * Makes a raw copy of a perf sample, which has the registers, the C stack and the kernel's frames,
 * and of the Python frames, which are on the heap.
 *
 * The sample wakes a copier on the same CPU, which as a rule displaces the thread before its next
 * instruction. The witness shows whether it did: the thread then left the CPU with the registers of
 * the sample, and did not come back during the copy. Only then are the two joined.
 */
#pragma once

#include "capture/events/event_engine.h"
#include "capture/events/raw_copy.h"
#include "capture/events/switch_witness.h"
#include "target/snapshot.h"

/* What the copiers know of a thread. */
struct perf_subject {
    const struct memory *memory;
    struct raw_order order;
    struct perf_ring witness; /* Not mapped where we may not sample the kernel. */
    struct snapshot_plan plan;
    uint64_t dropped_copies, last_departure;
};

struct perf_sample {
    struct raw_piece head;
    bool is_clock, is_in_kernel;
    uint64_t registers[PERF_REGISTER_WORDS];
    uint64_t kernel[RAW_KERNEL_DEPTH];
    size_t kernel_count;
    const uint8_t *stack;
    size_t stack_length;
};

/* One for each copier. */
struct perf_copier {
    struct raw_copier raw;
    struct snapshot *snapshot;
    struct buffer scratch;
    struct buffer pieces; /* Each after its length, as a uint64_t. */
};

/* `seen` may be shared. */
void perf_copier_init(struct perf_copier *copier, uint64_t *seen);
void perf_copier_deinit(struct perf_copier *copier);

/* Sets what a sample holds, and reads one from after its id. The period is there if it varies. */
void perf_sample_ask(struct perf_event_attr *attributes, bool native, bool kernel);
bool perf_sample_parse(struct perf_sample *sample, struct perf_record *record, bool has_period);

/* Replaces the copier's `pieces`. */
void perf_copy(struct perf_copier *copier, struct perf_subject *subject,
               const struct perf_sample *sample);

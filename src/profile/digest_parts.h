/* What the files of digest.h share. */
#pragma once

#include "profile/records.h"

/* Sums of the samples that differ only in when they were. All zeroes is an empty one. */
struct digest_totals {
    VECTOR(struct sample) all; /* A count may be beyond what one record holds. */
    struct map index;
};

typedef VECTOR(struct counter) counter_list;
typedef VECTOR(struct event) event_list;

struct digest {
    struct tables tables;
    struct digest_totals totals;
    counter_list counters;
    event_list events; /* In the order of the file. */
    uint64_t end;

    /* Allocations are moved to the first of these times that is not before them. */
    uint64_t heap_peak, heap_end;
};

bool digest_is_allocation(const struct sample *sample);
void digest_totals_add(struct digest_totals *totals, const struct sample *sample);
void digest_totals_deinit(struct digest_totals *totals);

/* Orders the counters by their labels and then by time, as digest_thin needs. */
void digest_sort_counters(counter_list *counters);

/* Adds to `thin`, in order of time, enough counters for curves of about `steps` steps. */
void digest_thin(const struct digest *digest, size_t steps, counter_list *thin);

/* Says what becomes of whatever has less than a given share of every view. */
struct digest_folder {
    struct digest *digest;
    VECTOR(float) stack_shares, frame_shares,
        label_shares; /* The highest that each has in any view. */
    VECTOR(struct digest_process) processes;
    struct map process_index;
};

/* Set `digest` and zero the rest. Call this before using a `least` above 0. */
void digest_folder_weigh(struct digest_folder *folder);
void digest_folder_deinit(struct digest_folder *folder);

/* Adds the digest's totals to `folded`, with the stacks and labels that they are left with. */
void digest_fold(struct digest_folder *folder, double least, struct digest_totals *folded);

/* Whether these labels are of a process that is folded away. */
bool digest_drops(const struct digest_folder *folder, double least, labels_id labels);

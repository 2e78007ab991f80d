/* The counters of a report, as curves of few points. Each point keeps the peak of its slot. */
#pragma once

#include "formats/json_writer.h"
#include "profile/records.h"

struct curve_point {
    uint64_t time; /* Of the last value in the slot. */
    int64_t peak, last;
};

struct curve {
    string_id name;
    labels_id labels;
    VECTOR(struct curve_point) points;
};

/* For a curve that is not in a `struct curves`. */
void curve_add(struct curve *curve, const struct counter *counter, uint64_t slot_length);

/* Set the first two members; zero the rest. */
struct curves {
    const struct tables *tables;
    uint64_t duration;

    VECTOR(struct curve) all;
    struct map index;
};

void curves_deinit(struct curves *curves);

/* Passes over the counters that are totals, not levels. */
void curves_add(struct curves *curves, const struct counter *counter);

/* Writes one array of seconds, peak and last value for each point in turn. */
void curves_write_points(const struct curve *curve, struct json_writer *json);

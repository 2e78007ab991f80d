/*
 * Workers that spend far more of their time in some function than their peers do.
 *
 * Only an excess counts, and never one in a collective: those who wait there are the victims. The
 * excess must be large, beyond sampling noise given all the comparisons made, and beyond the
 * scatter among the peers themselves.
 */
#pragma once

#include "analysis/workers.h"

struct straggler {
    const struct worker *worker;
    frame_id function;
    frame_id within;              /* What that calls, if most of the excess is there; else 0. */
    double seconds, peer_seconds; /* In the function. The peers' is scaled to the same watch. */
    double watched, peer_watched; /* They differ only if it took far longer to finish. */
    bool waits;                   /* The time is mostly spent waiting. */
    size_t peers;
    frame_id collective; /* Where the peers wait meanwhile, or 0. */
    double collective_share;
};

/* The worst first. All zeroes is an empty one. */
struct stragglers {
    VECTOR(struct straggler) all;
};

void stragglers_find(struct stragglers *stragglers, const struct workers *workers);
void stragglers_deinit(struct stragglers *stragglers);

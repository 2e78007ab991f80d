/* What a stack says about a worker: whether it waits for its peers, and whether it has moved. */
#pragma once

#include "profile/tables.h"

struct whereabouts {
    frame_id collective;    /* The outermost call such as all_reduce or barrier, or 0. */
    stack_id in_collective; /* The stack down to that. */
    bool works_within;      /* The job's own code runs below that. */
    stack_id own;           /* The stack down to the innermost frame of the job's own code, or 0. */
    stack_id interpreted;   /* The stack without the native and kernel frames at its leaf. */
    bool has_interpreted;
    bool known;
    /*
     * A hash that does not depend on how well native frames were seen: of the interpreted frames,
     * or without any, of the names of the functions that are not inlined.
     */
    uint64_t outline;
};

/* Set the first member; zero the rest. */
struct whereabouts_cache {
    const struct tables *tables;
    VECTOR(struct whereabouts) by_stack;
    VECTOR(uint8_t) by_frame; /* 0 until looked at. */
    VECTOR(stack_id) path;
};

void whereabouts_cache_deinit(struct whereabouts_cache *cache);
struct whereabouts whereabouts_of(struct whereabouts_cache *cache, stack_id stack);

/* Equal for stacks with the same interpreted frames, or without any, the same native ones. */
uint64_t whereabouts_place(struct whereabouts_cache *cache, stack_id stack);

/* Collectives often spin. One that runs the job's own code is taken for a misleading name. */
bool whereabouts_awaits_peers(struct whereabouts where, bool waiting);

/* Consecutive observations of a thread in one place, short wake-ups aside. Zeroes are none. */
struct stay {
    stack_id stack; /* The latest. */
    uint64_t since, until;
    uint64_t count;
    uint64_t waiting; /* Of those, the ones that waited, or spun in a collective. */

    uint64_t waiting_place;
    uint64_t lead; /* Of `stack` over the other places in its collective. */
    uint64_t strays, strays_in_a_row;
};

struct sighting_run {
    stack_id stack;
    bool waiting;
    uint64_t first, last, count;
};

/* Returns false, and changes nothing, if the thread has moved on. It never does to an empty stay.
 */
bool stay_extend(struct stay *stay, struct whereabouts_cache *cache, struct sighting_run run);
uint64_t stay_length(const struct stay *stay);

/* Whether this command starts workers and is none itself, although it may have a rank. */
bool command_is_launcher(const char *command);

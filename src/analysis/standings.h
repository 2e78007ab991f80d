/* Where workers stand: those with the same stack as one group, and the ranks that are missing. */
#pragma once

#include "analysis/names.h"
#include "analysis/whereabouts.h"

#define LABEL_RANK "rank"
#define LABEL_WORLD_SIZE "world_size"

enum progress {
    PROGRESS_STUCK,    /* Waiting in one place. */
    PROGRESS_SPINNING, /* On a CPU in one function: an endless loop or a long call. */
    PROGRESS_SLOW,     /* Moving, while others are stuck. */
    PROGRESS_MOVING,
    PROGRESS_ENDED,
};

const char *progress_name(enum progress progress);

/* What a stay that has lasted long enough means. */
enum progress progress_of_stay(const struct stay *stay);

/* One thread. The strings must outlive the standings. */
struct standing {
    const char *key, *name; /* Its worker, such as "rank" and "5". */
    bool is_main;           /* The thread that speaks for its worker. */
    stack_id stack;
    enum progress progress;
    uint64_t still_for; /* If it is stuck or spinning. */
    uint64_t place;     /* Set by standings_group. */
};

struct stack_group {
    struct standing first; /* With the shortest `still_for` and the fullest stack of them all. */
    struct names names;
    size_t threads;
    frame_id landmark; /* The frame that best says where this is, or 0. */
};

/* All zeroes is an empty one. */
struct standings {
    VECTOR(struct standing) threads;

    VECTOR(struct stack_group) groups; /* Main threads first, and the smallest group first. */
    struct names missing;              /* The strings belong to the tables. */
    int64_t world_size;                /* Or 0. */
};

void standings_deinit(struct standings *standings);

/* Makes the groups from the threads. */
void standings_group(struct standings *standings, struct whereabouts_cache *cache);

/* Lists the ranks below `world_size`, or without one below the highest, that are not `present`. */
void standings_find_missing(struct standings *standings, struct tables *tables,
                            const struct names *present, int64_t world_size);

/* Whether some worker waits and does not move. */
bool standings_show_hang(const struct standings *standings);

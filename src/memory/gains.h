/*
 * The memory that a job has gained and still has, in the order in which it came. What is released
 * is taken to be what came last, so memory that comes and goes leaves nothing here.
 */
#pragma once

#include "base/vector.h"

struct holder;
struct growth_site;

enum gain_kind {
    GAIN_HEAP,
    GAIN_SHMEM,
    GAIN_KINDS,
};

struct gain {
    uint64_t time;
    int64_t bytes;
    struct holder *holder;    /* NULL if it is not known whose it is. */
    struct growth_site *site; /* May be NULL. */
    enum gain_kind kind;
    bool is_charged; /* To a stack, or for good to none. */
};

/* All zeroes is an empty one. The sums in holders and sites are kept up to date. */
struct gains {
    VECTOR(struct gain) all; /* The oldest first. */
    size_t limit;
};

void gains_deinit(struct gains *gains);

void gains_add(struct gains *gains, struct gain gain);

/* Of that holder's, or with NULL of anyone's. */
void gains_release(struct gains *gains, const struct holder *holder, enum gain_kind kind,
                   int64_t bytes);

/*
 * Takes out the holder's oldest gain that has yet to be charged, of one kind or with GAIN_KINDS of
 * any. False if there is none.
 */
bool gains_take_uncharged(struct gains *gains, struct holder *holder, enum gain_kind kind,
                          struct gain *gain);

/* Call these before freeing a holder or a site. Its gains stay, as nobody's. */
void gains_forget_holder(struct gains *gains, struct holder *holder);
void gains_forget_site(struct gains *gains, const struct growth_site *site);

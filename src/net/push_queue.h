/* The requests that wait to be sent, in order, within a size and an age. */
#pragma once

#include "base/common.h"

enum push_drop {
    DROP_QUEUE_FULL,
    DROP_TOO_OLD,
    DROP_REJECTED,
    DROP_AT_EXIT,
    DROP_REASONS,
};

struct push_item {
    struct push_item *next;
    uint64_t born;
    unsigned faults; /* How often the server has failed on it. */
    size_t length;
    char body[];
};

/* Set the first two members; zero the rest. */
struct push_queue {
    uint64_t size_limit, age_limit;

    struct push_item *first, *last;
    bool is_sending; /* The first is on its way, and so cannot be dropped. */
    uint64_t count, size;
    uint64_t dropped[DROP_REASONS];
};

/* As a metric's label. */
const char *push_drop_name(enum push_drop reason);

/* Copies the body. The oldest make room for it. */
void push_queue_add(struct push_queue *queue, const char *body, size_t length, uint64_t born);
void push_queue_expire(struct push_queue *queue, uint64_t now);

/* These take away the first. */
void push_queue_pop(struct push_queue *queue);
void push_queue_drop(struct push_queue *queue, enum push_drop reason);

/*
 * What the `bpf` and `perf` engines share. The other engines copy a thread when we ask; under these
 * the kernel has it copied at an event of its own, such as its CPU timer, and we collect the copies
 * later.
 *
 * Events are opened on single threads of the job, and are not inherited. So nothing else on the
 * machine is touched, and a thread that sleeps costs nothing.
 */
#pragma once

#include "base/buffer.h"
#include "capture/events/raw_format.h"
#include "capture/perf_open.h"
#include "target/memory.h"

/* A thread that has events, or is about to. */
struct post {
    void *owner;
    pid_t tid;
    const struct memory *memory;
    uint64_t cookie; /* Without the event. */

    void *details;         /* The engine's. */
    struct buffer partial; /* The first pieces of a copy. */
    uint32_t next_piece;
};

/* One event of one thread. */
struct trigger {
    struct perf_event_attr attributes;
    int cpu;       /* Or -1, where the engine is not `per_cpu`. */
    uint8_t event; /* The caller's number for it. */
    bool once;
};

struct raw_copy {
    void *owner;
    struct raw_piece head; /* That of the last piece. */
    uint8_t event;
    bool once;
    const uint8_t *chunks;
    size_t length;
};

struct event_engine_needs {
    double copies_a_second; /* For each CPU. */
    size_t posts;
    bool native, kernel;
    bool every_cpu; /* All of the machine's may be busy with what we sample. */
};

struct event_engine {
    const struct event_engine_methods *methods;
    bool per_cpu;
    bool sees_kernel; /* Else events fire only in user space. */
    bool sees_python;
    bool can_wait; /* What the last drain found would have fitted several times. */
    size_t post_limit;

    VECTOR(struct post *) posts; /* By the low bits of the cookie. Some are NULL. */
    VECTOR(uint32_t) vacant;
    uint32_t serial;
    void (*take)(void *context, const struct raw_copy *copy); /* During a drain. */
    void *context;
};

struct event_engine_methods {
    void (*destroy)(struct event_engine *engine);
    /* The next two may be NULL. */
    bool (*open_post)(struct event_engine *engine, struct post *post, enum perf_failure *failure);
    void (*close_post)(struct event_engine *engine, struct post *post);
    void (*order)(struct event_engine *engine, struct post *post, const struct raw_order *order);
    /* As perf_open, after an order. Closing the descriptor ends the event. */
    int (*arm)(struct event_engine *engine, struct post *post, const struct trigger *trigger,
               enum perf_failure *failure);
    /* Passes each piece to event_engine_take_piece, and returns how many copies were lost. */
    uint64_t (*drain)(struct event_engine *engine);
    /* May be NULL. As kernel_namer. */
    bool (*name_kernel_address)(void *engine, uint64_t address, struct buffer *text);
};

/* These give NULL if they may not be used here. */
struct event_engine *bpf_engine_create(const struct event_engine_needs *needs, struct error *error);
struct event_engine *perf_engine_create(const struct event_engine_needs *needs,
                                        struct error *error);

/* What can be told at once. An engine that passes nearly always starts. `bpf` needs both. */
bool event_engine_may_see_kernel(void);
bool bpf_engine_may_load(void);

/* Every post is closed first. */
void event_engine_destroy(struct event_engine *engine);

/* `memory` must last until the post is closed. NULL on failure. */
struct post *event_engine_open_post(struct event_engine *engine, pid_t tid,
                                    const struct memory *memory, void *owner,
                                    enum perf_failure *failure);

/* Copies of its that have not been drained are dropped. */
void event_engine_close_post(struct event_engine *engine, struct post *post);

/* Each thread's copies come in order. Returns how many were lost for want of room. */
uint64_t event_engine_drain(struct event_engine *engine,
                            void (*take)(void *context, const struct raw_copy *copy),
                            void *context);

/* For the engines. */
uint64_t event_engine_cookie(const struct post *post, const struct trigger *trigger);
void event_engine_take_piece(struct event_engine *engine, const void *piece, size_t length);
bool event_engine_enable(int event, const struct trigger *trigger);
enum perf_failure event_engine_failure(int number); /* Of a call on an event that is open. */

/*
 * Opens an event on ourselves that never fires. The first on a machine takes the kernel many
 * milliseconds, which keeping this one spares the job's.
 */
int event_engine_open_idle_event(bool kernel, int cpu, enum perf_failure *failure);

/*
 * Runs a recorder on a thread of its own, while the caller's waits for signals, keys and the job.
 * A read of the job's memory can block in the kernel, and that must not make us deaf.
 */
#pragma once

#include <pthread.h>

#include "cli/launch/launch.h"
#include "cli/sampling_options.h"
#include "profile/slr_writer.h"

struct session {
    struct recorder recorder;
    const struct launch *launch; /* NULL if we attached. */
    struct slr_writer *writer;
    /* If set before the start, it is given each verdict, on the sampling thread. */
    bool (*keep_verdict)(const void *keeper, const char *verdict);
    const void *verdict_keeper;
    /* If set before the start, a failure to write is a warning, and verdicts go on coming. */
    bool outlasts_disk;
    atomic_bool has_lost_disk;

    uint64_t began;

    /* After session_finish. */
    enum recorder_end end;
    bool job_ended;

    struct recorder_output output;
    struct error error;
    pthread_t thread;
    bool running, stuck;
    int finished_event, signals, exit_watch, first_directory;
};

enum session_event {
    SESSION_TIMEOUT,
    SESSION_INPUT,
    SESSION_SIGNAL,
    SESSION_OVER, /* Call session_finish. */
};

/*
 * Takes on the launched job, or else attaches to the pids. Signals are blocked from here on, and
 * come through session_wait.
 */
struct session *session_create(const struct sampling *sampling, const struct launch *launch,
                               struct error *error);

/* For SCOPED. A session that is stuck is left as it is, for our exit to end. */
void session_destroy(struct session **pointer);

MUST_CHECK bool session_start(struct session *session, struct recorder_output output,
                              struct error *error);

/* Starts with a .slr file as the output. The descriptor stays the caller's. */
MUST_CHECK bool session_start_file(struct session *session, int descriptor, const char *name,
                                   struct error *error);

MUST_CHECK bool session_start_into(struct session *session, struct slr_destination destination,
                                   const char *name, struct error *error);

/* `input` is a descriptor to wait for as well, or -1. It may time out early. */
enum session_event session_wait(struct session *session, uint64_t timeout, int input, int *signal);

/* Prints its lines as messages. */
void session_print_verdict(const char *verdict);

/* Whether users send this signal to end a program. */
bool session_is_farewell(int signal);

/*
 * Stops sampling and records the outcome. After a failure the output still holds what was flushed,
 * and if `stuck` is set the recorder's thread may yet add to it.
 */
MUST_CHECK bool session_finish(struct session *session, struct error *error);

/* After session_finish: fails, saying why, if nothing that we followed ever ran Python. */
MUST_CHECK bool session_found_python(const struct session *session, struct error *error);

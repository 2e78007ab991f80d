/* What doctor has found out, and its two ways of saying so. */
#pragma once

#include "target/permission/probes.h"

struct means_words {
    const char *name; /* In the JSON too, so it never changes. */
    const char *purpose;
};
extern const struct means_words doctor_means[MEANS_COUNT];

struct patient {
    pid_t pid;
    bool is_stand_in, is_java;
    char *command;
    char *runtime; /* Or NULL. */
    char *problem; /* Why it cannot be profiled, or NULL if it can. */
    bool examined; /* The verdicts hold; else it has ended, or has no program. */
    struct verdict verdicts[MEANS_COUNT];
};

/* All zeroes is an empty one. */
struct findings {
    char *unseen;           /* Why there is no job to examine, or NULL. */
    struct diagnosis sight; /* What may be keeping it out of sight. */
    VECTOR(struct patient) patients;
    bool can_profile;
};

void findings_deinit(struct findings *findings);

/* Tries every means on a process. Fails only if there is no such process in sight. */
MUST_CHECK bool findings_examine(struct findings *findings, pid_t pid, uint64_t start_time,
                                 struct error *error);

/* Tries them on a child of our own, which shows what a job would get under `run`. */
void findings_examine_stand_in(struct findings *findings);

void doctor_write_text(const struct findings *findings, FILE *stream);
void doctor_write_json(const struct findings *findings, FILE *stream);

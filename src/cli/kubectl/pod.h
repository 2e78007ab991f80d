/* A pod to profile, and the ephemeral container that it takes. */
#pragma once

#include "base/error.h"
#include "base/vector.h"
#include "cli/kubectl/json.h"
#include "cli/kubectl/scripts.h"

/* Each gives more than the one before. All but the job's own are root's. */
enum privilege {
    PRIVILEGE_AUTO,
    PRIVILEGE_JOB,
    PRIVILEGE_PTRACE,
    PRIVILEGE_PERF,
    PRIVILEGE_BPF,
};

const char *privilege_name(size_t index);

/* What is asked of every pod. */
struct pod_wishes {
    const char *container, *image; /* Or NULL. */
    enum privilege forced;
    enum privilege for_engine; /* What the engines would use, if they could have it. */
    bool kernel;
    bool examines; /* It is of use even where it may not read the job. */
    unsigned patience, keep;
};

struct rung {
    enum privilege privilege;
    bool read_only;
};

struct pod {
    /* These belong to the tree. */
    yajl_val object, spec, status;
    const char *name, *namespace, *container;
    const char *container_id; /* Hexadecimal, or empty. */

    struct kubectl_probe probe;
    VECTOR(struct rung) ladder; /* To be offered to the API server in this order. */
    int64_t uid, gid;           /* The job's. -1 leaves it to the image. */
};

/* Fails if there is no such container, or it does not run. The pod has its name even then. */
MUST_CHECK bool pod_init(struct pod *pod, yajl_val object, const struct pod_wishes *wishes,
                         struct error *error);
void pod_deinit(struct pod *pod);

/* Whether the processes of other containers are in sight of the job's. */
bool pod_shares_processes(const struct pod *pod);

/* Sets the user and the ladder, from the spec and from the probe if it is done. */
void pod_plan(struct pod *pod, const struct pod_wishes *wishes);

/* Whether Yama closes the job to this privilege. */
bool pod_is_closed_to(const struct pod *pod, enum privilege privilege);

/* The strategic merge patch that adds the container. Free it. */
char *pod_patch(const struct pod *pod, const struct pod_wishes *wishes, struct rung rung,
                const char *name);

/* The name of a running container like that one which was asked to stay, or NULL. */
const char *pod_find_kept(const struct pod *pod, const struct pod_wishes *wishes, struct rung rung);

/* Such as "uid 1000 with no capabilities". Free it. */
char *pod_describe(const struct pod *pod, struct rung rung);

/* Looks for our container in a newer form of the pod. Fails if it will not come to run. */
MUST_CHECK bool pod_check_start(yajl_val object, const char *name, bool *is_running,
                                struct error *error);

/*
 * The kernel's rules of access, as pure functions of a situation. They never decide whether we may
 * do something, which only trying does; they tell why a try failed.
 */
#pragma once

#include "target/permission/means.h"
#include "target/permission/situation.h"

struct obstacles {
    bool uid, gid, job_capabilities, undumpable, user_namespace; /* Between us and the job. */
    bool own_user_namespace; /* It voids the capabilities that concern the whole machine. */
    bool traced;
    unsigned settings;     /* A bit for each setting that is too high. */
    unsigned denied_calls; /* A bit for each gated_call. */
    uint64_t capabilities; /* Those that we lack, and that would lift an obstacle. */
};

struct obstacles rules_obstacles(const struct situation *situation, enum means means);
bool obstacles_are_none(const struct obstacles *obstacles);

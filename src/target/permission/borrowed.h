/*
 * Privilege that came from our executable's file, and not from whoever started us. With it, any
 * user could read every process's secrets, write any file with -o, and have `run` start any
 * program.
 */
#pragma once

#include "base/error.h"

/* Fails, with an explanation, if we run setuid, setgid or with file capabilities. */
MUST_CHECK bool borrowed_privilege_check(struct error *error);

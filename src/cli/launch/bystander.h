/* Keeps our own processes out of the way of the job's fate. */
#pragma once

#include "base/common.h"

/*
 * Asks the OOM killer to pass us over. When tmpfs fills a cgroup we may well be its largest
 * process, and our death would free next to nothing and lose the evidence. Where it is not
 * permitted, nothing happens. Children inherit it, so the job must have been started.
 */
void bystander_avoid_oom_killer(void);

/* Undoes that, before we take memory in earnest. */
void bystander_face_oom_killer(void);

/* Asks to be taken first, for work that is worth less than any other process. */
void bystander_invite_oom_killer(void);

/*
 * Lets go of the pipes and sockets that we inherited, other than standard error, so that their
 * other ends notice when the job closes them.
 */
void bystander_release_streams(void);

/* Whether the workers of a recording had come to a stop by its end. */
#pragma once

#include "analysis/workers.h"

/* Groups the workers by their last stacks if some of them hang, and finds the missing ranks. */
void hangs_find(struct workers *workers, struct standings *standings);

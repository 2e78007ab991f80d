/* A view says which samples count. */
#pragma once

#include "profile/records.h"

struct view {
    uint32_t flags; /* enum sample_flag: a sample must have them all. */
};

#define VIEW_CPU ((struct view){SAMPLE_RUNNING})
#define VIEW_WALL ((struct view){0})
#define VIEW_GIL ((struct view){SAMPLE_GIL})

/* Whether a time sample with these flags counts. */
bool view_accepts(struct view view, uint32_t flags);
bool view_accepts_sample(struct view view, const struct sample *sample);

/* "cpu", "wall" or "gil". */
const char *view_name(struct view view);

/* What its samples were doing, such as "on a CPU". */
const char *view_meaning(struct view view);

/* The views that users can name, the default first. The name is NULL past the last. */
const char *view_choice(size_t index);
struct view view_at(size_t index);

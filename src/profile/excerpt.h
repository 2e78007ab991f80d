/* Passes records on with tables of their own, which hold only the names that those records use. */
#pragma once

#include "profile/copier.h"
#include "profile/records.h"

/* It refers to itself, so it stays where it was initialised. */
struct excerpt {
    const struct tables *from;
    const char *dropped_event; /* A kind, or NULL. */
    struct tables tables;
    struct sink sink;
    struct copier copier;
};

void excerpt_init(struct excerpt *excerpt, const struct tables *from, const char *dropped_event);
void excerpt_deinit(struct excerpt *excerpt);

/* Takes records with the ids of `from`. `sink` needs all its callbacks, and gets those of `tables`.
 */
struct sink excerpt_sink(struct excerpt *excerpt, struct sink sink);

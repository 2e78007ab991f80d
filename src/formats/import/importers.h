/* One reader for each kind of file. `head` is the file's beginning, followed by a zero. */
#pragma once

#include "formats/import/draft.h"
#include "formats/import/input.h"

enum {
    MALFORMED_FREELY = 1000 /* More lines than this must be the lesser part of a file. */
};

struct importer {
    const char *name;
    bool (*recognises)(const char *head, size_t length);
    bool (*read)(struct input *input, struct draft *draft);
};

extern const struct importer importer_collapsed, importer_perf_script, importer_pprof,
    importer_speedscope;

/* Fails with the words for a file of none of these kinds. `detail` may be NULL. */
bool import_refuse(struct error *error, const char *detail);

/* Call after each malformed line: fails once they are many, and more than the `sound` ones. */
MUST_CHECK bool import_check_malformed(struct draft *draft, uint64_t sound);

/* The nanoseconds in one of a unit such as "seconds", or 0 if it is not a unit of time. */
uint64_t import_unit_of_time(const char *unit);

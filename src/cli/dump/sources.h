/* The two ways to fill a dump. Neither prints. */
#pragma once

#include "cli/dump/model.h"
#include "cli/sampling_options.h"

MUST_CHECK bool dump_live(struct dump *dump, const struct sampling *sampling, struct error *error);

/* `path` must outlive the dump. */
MUST_CHECK bool dump_core(struct dump *dump, const char *path, struct error *error);

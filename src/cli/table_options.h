/* The options of `report` that shape its tables and trees. */
#pragma once

#include "cli/command.h"
#include "formats/format.h"

extern const struct option_spec option_callers, option_callees, option_by, option_sort,
    option_limit, option_min_percent;

/* Fails, too, if one is given that would do nothing in the format. */
MUST_CHECK bool table_options_parse(const struct arguments *arguments, const struct format *format,
                                    struct table_options *options, struct error *error);

/* What `top` shares with its form for pods. */
#pragma once

#include "cli/command.h"
#include "cli/top/screen.h"

extern const struct option_spec option_top_memory;

MUST_CHECK bool top_parse_delay(const struct arguments *arguments, uint64_t *delay,
                                struct error *error);

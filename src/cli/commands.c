#include "cli/command.h"

extern const struct command command_report;

const struct command *const commands[] = {
    &command_report,
    NULL,
};

#include "cli/command.h"

extern const struct command command_run;
extern const struct command command_watch;
extern const struct command command_record;
extern const struct command command_top;
extern const struct command command_dump;
extern const struct command command_agent;
extern const struct command command_stat;
extern const struct command command_ps;
extern const struct command command_doctor;
extern const struct command command_completions;
extern const struct command command_manual;
extern const struct command command_report;
extern const struct command command_diff;

const struct command *const commands[] = {
    &command_run,    &command_watch, &command_record, &command_top,
    &command_dump,   &command_stat,  &command_ps,     &command_doctor,
    &command_report, &command_diff,  &command_agent,  &command_completions,
    &command_manual, NULL,
};

#include "cli/alloc_options.h"

#include "cli/arguments.h"

#define DEFAULT_INTERVAL (128 * KIB)

const struct option_spec option_alloc = {
    "alloc", 0, NULL, "Sample allocations too; --alloc=exact records every one", NULL, "MODE"};
const struct option_spec option_alloc_interval = {
    "alloc-interval", 0, "SIZE", "As --alloc, with a sample for every SIZE bytes; 128K by default",
    NULL};
const struct option_spec option_alloc_python = {
    "alloc-python", 0, NULL, "As --alloc, with each Python object instead of its arena", NULL};

bool alloc_options_parse(struct alloc_options *options, const struct recorder_options *recorder,
                         const struct arguments *arguments, struct error *error)
{
    const char *mode = arguments_value(arguments, &option_alloc);
    bool has_interval = arguments_count(arguments, &option_alloc_interval);
    struct alloc_settings *settings = &options->folder.settings;
    if (mode && strcmp(mode, "exact") != 0)
        return error_set(error, "--alloc cannot be \"%s\"; write --alloc or --alloc=exact", mode);
    if (mode && has_interval)
        return error_set(error, "--alloc=exact takes no samples; leave out --alloc-interval");
    settings->interval = mode ? 0 : DEFAULT_INTERVAL;
    settings->python_objects = arguments_count(arguments, &option_alloc_python) != 0;
    settings->native = recorder->wishes.native != NATIVE_NONE;
    options->is_wanted =
        arguments_count(arguments, &option_alloc) || has_interval || settings->python_objects;
    return arguments_size(arguments, &option_alloc_interval, 1, &settings->interval, error);
}

bool alloc_options_prepare(struct alloc_options *options, struct recorder_options *recorder,
                           const char *last_resort)
{
    if (!options->is_wanted)
        return false;
    recorder->allocations.shows_plumbing = recorder->wishes.native == NATIVE_ALL;
    if (alloc_folder_create(&options->folder, last_resort, &options->obstacle))
        recorder->allocations.folder = &options->folder;
    else
        recorder->allocations.obstacle = options->obstacle.message;
    return recorder->allocations.folder;
}

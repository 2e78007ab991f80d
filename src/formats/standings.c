#include "formats/standings.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/frame_text.h"
#include "formats/wording.h"

enum {
    GROUPS_IN_VERDICT = 3
};

static bool is_still(const struct stack_group *group)
{
    return group->first.progress == PROGRESS_STUCK || group->first.progress == PROGRESS_SPINNING;
}

static void add_clause(struct buffer *out, const struct tables *tables, struct stack_group *group)
{
    static const char *const predicates[] = {
        [PROGRESS_STUCK] = "stuck",
        [PROGRESS_SPINNING] = "spinning",
        [PROGRESS_SLOW] = "slow, but still moving,",
        [PROGRESS_MOVING] = "moving",
    };
    bool is_one = group->names.all.count == 1;
    names_add_phrase(out, group->first.key, &group->names);
    if (group->first.progress == PROGRESS_ENDED) {
        buffer_add_string(out, is_one ? " has ended" : " have ended");
        return;
    }
    buffer_format(out, " %s %s", is_one ? "is" : "are", predicates[group->first.progress]);
    if (group->landmark) {
        buffer_add_string(out, " in ");
        frame_text_add(out, tables, group->landmark, LINES_EXACT, false);
    }
    if (is_still(group)) {
        buffer_add_string(out, " for ");
        wording_add_duration(out, group->first.still_for);
    }
}

/* The smallest groups are the suspects, and the largest shows what the others wait for. */
void standings_add_verdict(struct buffer *out, const struct tables *tables,
                           const struct standings *standings)
{
    size_t count = 0;
    VECTOR_EACH (group, &standings->groups)
        count += group->first.is_main;
    for (size_t i = 0; i < count; i++) {
        if (i >= GROUPS_IN_VERDICT - 1 && i < count - 1)
            continue;
        buffer_add_string(out, i ? "; " : "");
        add_clause(out, tables, &standings->groups.items[i]);
    }
    if (count > GROUPS_IN_VERDICT)
        buffer_format(out, "; the rest are elsewhere");
}

void standings_add_missing(struct buffer *out, const struct standings *standings)
{
    struct names missing = standings->missing;
    names_add_phrase(out, LABEL_RANK, &missing);
    if (standings->world_size)
        buffer_format(out, " of %" PRId64, standings->world_size);
}

static void write_line(FILE *stream, struct buffer *line)
{
    SCOPED(buffer_deinit) struct buffer printable = {0};
    text_add_printable(&printable, buffer_string(line));
    fprintf(stream, "%s\n", buffer_string(&printable));
    buffer_truncate(line, 0);
}

static void add_heading(struct buffer *out, struct stack_group *group)
{
    if (!group->first.is_main)
        buffer_format(out, "%zu other thread%s of ", group->threads,
                      group->threads == 1 ? "" : "s");
    names_add_phrase(out, group->first.key, &group->names);
    if (group->first.is_main && group->names.all.count > 1)
        buffer_format(out, " (%zu)", group->names.all.count);
    /* A helper that waits is seldom what is wrong. */
    bool idles = !group->first.is_main && group->first.progress == PROGRESS_STUCK;
    buffer_format(out, ": %s", idles ? "waiting" : progress_name(group->first.progress));
    if (is_still(group)) {
        buffer_add_string(out, " for ");
        wording_add_duration(out, group->first.still_for);
    }
}

void standings_write_text(FILE *stream, const struct tables *tables,
                          const struct standings *standings, size_t limit, bool full_filenames)
{
    SCOPED(buffer_deinit) struct buffer line = {0};
    for (size_t i = 0; i < MIN(standings->groups.count, limit); i++) {
        struct stack_group *group = &standings->groups.items[i];
        write_line(stream, &line);
        add_heading(&line, group);
        write_line(stream, &line);
        for (stack_id stack = group->first.stack; stack;
             stack = tables->stacks.items[stack].parent) {
            buffer_add_string(&line, "    ");
            frame_text_add(&line, tables, tables->stacks.items[stack].frame, LINES_EXACT,
                           full_filenames);
            write_line(stream, &line);
        }
    }
    if (standings->groups.count > limit)
        fprintf(stream, "\nand %zu more groups; -f json lists them all\n",
                standings->groups.count - limit);
}

static void write_names(struct json_writer *json, const struct names *names)
{
    json_begin_array(json);
    VECTOR_EACH (name, &names->all)
        json_string(json, *name);
    json_end_array(json);
}

static void write_stack(struct json_writer *json, const struct tables *tables, stack_id stack,
                        bool full_filenames)
{
    VECTOR(frame_id) frames = {0};
    for (; stack; stack = tables->stacks.items[stack].parent)
        VECTOR_PUSH(&frames, tables->stacks.items[stack].frame);
    json_begin_array(json);
    while (frames.count) {
        SCOPED(buffer_deinit) struct buffer text = {0};
        frame_text_add(&text, tables, frames.items[--frames.count], LINES_EXACT, full_filenames);
        json_string(json, buffer_string(&text));
    }
    json_end_array(json);
    VECTOR_DEINIT(&frames);
}

void standings_write_json(struct json_writer *json, const struct tables *tables,
                          const struct standings *standings, bool full_filenames)
{
    json_begin_array(json_key(json, "stack_groups"));
    VECTOR_EACH (group, &standings->groups) {
        SCOPED(buffer_deinit) struct buffer set = {0};
        names_add_list(&set, &group->names);
        json_begin_object(json);
        json_string(json_key(json, "key"), group->first.key);
        json_string(json_key(json, "set"), buffer_string(&set));
        write_names(json_key(json, "workers"), &group->names);
        json_boolean(json_key(json, "main"), group->first.is_main);
        json_unsigned(json_key(json, "threads"), group->threads);
        json_string(json_key(json, "state"), progress_name(group->first.progress));
        if (is_still(group))
            json_number(json_key(json, "still_seconds"), clock_seconds(group->first.still_for));
        else
            json_null(json_key(json, "still_seconds"));
        write_stack(json_key(json, "stack"), tables, group->first.stack, full_filenames);
        json_end_object(json);
    }
    json_end_array(json);
    write_names(json_key(json, "missing_ranks"), &standings->missing);
    if (standings->world_size)
        json_integer(json_key(json, "world_size"), standings->world_size);
    else
        json_null(json_key(json, "world_size"));
}

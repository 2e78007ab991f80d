/* What other machines send. The input is taken as lines, as a dump, and as the updates of `top`. */
#include "base/scope.h"
#include "cli/dump/wire.h"
#include "cli/dump/writers.h"
#include "cli/gather/lines.h"
#include "cli/top/screen.h"
#include "cli/top/wire.h"
#include "fuzz.h"

static void take_line(void *answer, char *text)
{
    struct gather_line line;
    if (gather_line_parse(text, &line) && line.kind == GATHER_LINE_DATA)
        buffer_add(answer, line.data, line.length);
}

static void survive_the_lines(const struct buffer *bytes)
{
    SCOPED(buffer_deinit) struct buffer lines = {0};
    SCOPED(buffer_deinit) struct buffer answer = {0};
    buffer_add(&lines, buffer_string(bytes), bytes->length);
    gather_split_lines(&lines, true, take_line, &answer);

    buffer_truncate(&answer, 0);
    gather_line_add(&lines,
                    (struct gather_line){GATHER_LINE_DATA, "n1", bytes->data, bytes->length});
    gather_split_lines(&lines, true, take_line, &answer);
    REQUIRE(answer.length == bytes->length &&
            memcmp(buffer_string(&answer), buffer_string(bytes), bytes->length) == 0);
}

static void show_as_dump(const struct buffer *bytes)
{
    SCOPED(dump_deinit) struct dump dump;
    dump_init(&dump, (struct dump_options){1, .tasks = true, .waits = true, .identities = true});
    dump.origin_key = "node";
    SCOPED(dump_groups_deinit) struct dump_groups groups = {0};
    struct error error;
    if (!dump_wire_read(bytes, (struct dump_origin){"node", "n1", true}, &dump, &groups, &error) ||
        !dump_wire_read(bytes, (struct dump_origin){"node", "n2", true}, &dump, &groups, &error))
        return;
    dump_write_text(&dump, (struct dump_style){0}, stdout);
    dump_write_json(&dump, stdout);
    dump_groups_conclude(&groups, &dump, true);
    dump_groups_write_text(&groups, &dump, stdout);
    dump_groups_write_json(&groups, &dump, stdout);
}

static void show_as_top(struct buffer *pending)
{
    SCOPED(top_table_deinit) struct top_table table;
    top_table_init(&table, NULL, (struct view){0}, false);
    SCOPED(buffer_deinit) struct buffer update = {0};
    while (top_wire_take(pending, &update))
        top_wire_add_overall(&table, &update);
    top_wire_add_recent(&table, &update, "a");
    top_wire_clear_recent(&table);
    top_wire_add_recent(&table, &update, "a");
    top_wire_add_recent(&table, &update, "b");
    top_screen_show(&(struct top_screen){"pods"}, &table);
    top_screen_show(&(struct top_screen){"pods", .has_memory = true, .shows_memory = true}, &table);
}

void fuzz_gathered(struct reader input)
{
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    buffer_add(&bytes, input.data, input.length);
    survive_the_lines(&bytes);
    show_as_dump(&bytes);
    show_as_top(&bytes);
}

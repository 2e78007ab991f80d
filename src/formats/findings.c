#include "formats/findings.h"

#include "analysis/hangs.h"
#include "analysis/stragglers.h"
#include "base/clock.h"
#include "base/scope.h"
#include "formats/frame_text.h"
#include "formats/memory_report.h"
#include "formats/standings.h"
#include "formats/wording.h"

enum {
    STRAGGLERS_SHOWN = 16
};

const char *findings_heading(const char *kind)
{
    static const char *const headings[][2] = {
        {"straggler", "Straggler"},     {"hang", "Hang"},           {"missing_ranks", "Missing"},
        {"oom_kill", "OOM kill"},       {"memory_low", "Shortage"}, {"memory_growth", "Growth"},
        {"cpu_throttling", "Throttled"}};
    for (size_t i = 0; i < ARRAY_LENGTH(headings); i++)
        if (strcmp(kind, headings[i][0]) == 0)
            return headings[i][1];
    return "Note";
}

static void add_finding(struct aggregate *aggregate, const char *kind, labels_id labels,
                        struct buffer *text, frame_id function, bool is_about_waiting)
{
    buffer_add_byte(text, '.');
    string_id id = tables_add_string(&aggregate->tables, buffer_string(text));
    VECTOR_PUSH(&aggregate->summary.findings,
                (struct finding){kind, tables_string(&aggregate->tables, id), labels, function,
                                 is_about_waiting});
}

static void add_function(struct buffer *out, const char *before, const struct tables *tables,
                         frame_id frame)
{
    buffer_add_string(out, before);
    frame_text_add(out, tables, frame, LINES_FUNCTION, false);
}

static void add_seconds(struct buffer *out, const char *before, double seconds)
{
    buffer_add_string(out, before);
    wording_add_duration(out, (uint64_t)MIN(seconds * (double)SECOND, 0x1p63));
}

static void add_evidence(struct buffer *out, const struct tables *tables,
                         const struct straggler *straggler)
{
    add_seconds(out, straggler->waits ? " waited " : " spent ", straggler->seconds);
    add_seconds(out, " of ", straggler->watched);
    add_function(out, " in ", tables, straggler->function);
    if (straggler->within)
        add_function(out, ", mostly in ", tables, straggler->within);
    add_seconds(out, ", against ", straggler->peer_seconds);
    if (straggler->peer_watched < straggler->watched)
        add_seconds(out, " of ", straggler->peer_watched);
    if (straggler->peers == 1)
        buffer_add_string(out, " for its peer");
    else
        buffer_format(out, " for the median of its %zu peers", straggler->peers);
    if (!straggler->collective)
        return;
    buffer_format(out, ", which waited %.0f%% of the time", 100 * straggler->collective_share);
    add_function(out, " in ", tables, straggler->collective);
}

static void add_stragglers(struct aggregate *aggregate, const struct workers *workers)
{
    SCOPED(stragglers_deinit) struct stragglers stragglers = {0};
    stragglers_find(&stragglers, workers);
    struct tables *tables = &aggregate->tables;
    const char *key = workers->kind->key;
    SCOPED(names_deinit) struct names rest = {0};
    VECTOR_EACH (straggler, &stragglers.all) {
        const struct worker *worker = straggler->worker;
        if (straggler - stragglers.all.items >= STRAGGLERS_SHOWN) {
            VECTOR_PUSH(&rest.all, worker->name);
            continue;
        }
        SCOPED(buffer_deinit) struct buffer text = {0};
        labels_id labels = tables_add_label(tables, 0, key, worker->name);
        buffer_format(&text, "%s %s", key, worker->name);
        const char *owner = tables_label(tables, worker->labels, LABEL_OPERATOR);
        if (owner) {
            labels = tables_add_label(tables, labels, LABEL_OPERATOR, owner);
            buffer_format(&text, " of %s", owner);
        }
        add_evidence(&text, tables, straggler);
        if (owner && !straggler->waits)
            buffer_add_string(&text, "; that is skew: look for a hot key or an uneven source");
        add_finding(aggregate, "straggler", labels, &text, straggler->function, straggler->waits);
    }
    if (!rest.all.count)
        return;
    SCOPED(buffer_deinit) struct buffer text = {0};
    SCOPED(buffer_deinit) struct buffer list = {0};
    names_add_phrase(&text, key, &rest);
    buffer_add_string(&text, " also departed from the others, by less");
    names_add_list(&list, &rest);
    add_finding(aggregate, "straggler", tables_add_label(tables, 0, key, buffer_string(&list)),
                &text, 0, false);
}

static labels_id label_list_of(struct tables *tables, const char *key, struct names *names)
{
    SCOPED(buffer_deinit) struct buffer list = {0};
    names_add_list(&list, names);
    return tables_add_label(tables, 0, key, buffer_string(&list));
}

static void add_standings(struct aggregate *aggregate, struct standings *standings)
{
    struct tables *tables = &aggregate->tables;
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (standings->groups.count) {
        struct stack_group *fewest = standings->groups.items;
        standings_add_verdict(&text, tables, standings);
        add_finding(aggregate, "hang", label_list_of(tables, fewest->first.key, &fewest->names),
                    &text, fewest->landmark, true);
    }
    if (standings->missing.all.count) {
        buffer_truncate(&text, 0);
        standings_add_missing(&text, standings);
        buffer_add_string(&text, standings->missing.all.count == 1 ? " has" : " have");
        bool has_bad_files = false;
        VECTOR_EACH (finding, &aggregate->summary.findings)
            has_bad_files |= strcmp(finding->kind, NOTE_UNREADABLE) == 0;
        buffer_format(&text, " no %srecording here", has_bad_files ? "readable " : "");
        add_finding(aggregate, "missing_ranks",
                    label_list_of(tables, LABEL_RANK, &standings->missing), &text, 0, false);
    }
}

bool findings_add(struct recording *recording, struct error *error)
{
    struct aggregate *aggregate = &recording->aggregate;
    if (!memory_report_add_findings(recording, error))
        return false;
    SCOPED(operator_count_destroy) struct operator_count *count = operator_count_create(aggregate);
    if (count && !recording_replay(recording, operator_count_sink(count), error))
        return false;
    if (count)
        operator_count_finish(count);
    SCOPED(workers_deinit) struct workers workers;
    if (!workers_init(&workers, aggregate))
        return true;
    if (!recording_replay(recording, workers_sink(&workers), error))
        return false;
    workers_finish(&workers);
    hangs_find(&workers, &aggregate->summary.standings);
    add_standings(aggregate, &aggregate->summary.standings);
    add_stragglers(aggregate, &workers);
    return true;
}

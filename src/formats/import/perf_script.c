/*
 * The text of `perf script`. A sample is a header, `COMMAND PID/TID [CPU] TIME: PERIOD EVENT:`, of
 * which -F may leave out any part, and then its frames, leaf first: `ADDRESS SYMBOL+OFFSET
 * (MODULE)`. Without call graphs, the only frame ends the header's line.
 */
#include <ctype.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/import/importers.h"
#include "formats/import/names.h"

#define BLANKS " \t"
#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"

enum {
    COMMAND_COLUMNS = 512 /* A header's pid is sought no further. */
};

struct header {
    const char *command, *event, *rest;
    size_t command_length, event_length;
    int64_t pid, tid; /* The pid is -1 if absent. */
    uint64_t time, period;
    bool has_time;
};

struct script {
    struct draft *draft;
    enum {
        BETWEEN_SAMPLES,
        IN_SAMPLE,
        IN_SKIPPED_SAMPLE
    } state;
    struct sample sample;
    uint64_t header_line;
    frame_id header_frame;
    VECTOR(frame_id) frames;
    bool has_time_samples;
    const char *first_event;
};

static void script_deinit(struct script *script)
{
    VECTOR_DEINIT(&script->frames);
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, BLANKS);
}

static bool ends_word(char character)
{
    return !character || character == ' ' || character == '\t';
}

static bool take_time(const char **text, uint64_t *time)
{
    size_t whole = strspn(*text, DIGITS);
    const char *fraction = *text + whole + 1;
    size_t places = whole && fraction[-1] == '.' ? strspn(fraction, DIGITS) : 0;
    if (!places || whole > 10 || fraction[places] != ':')
        return false;
    *time = strtoull(*text, NULL, 10);
    for (size_t i = 0; i < 9; i++)
        *time = *time * 10 + (i < places ? (uint64_t)(fraction[i] - '0') : 0);
    *time = MIN(*time, DRAFT_WEIGHT_LIMIT);
    *text = skip_blanks(fraction + places + 1);
    return true;
}

/* Parses what follows the command. */
static bool parse_fields(const char *text, struct header *header)
{
    *header = (struct header){.pid = -1, .event = ""};
    char *end = NULL;
    header->tid = strtoll(text, &end, 10);
    if (end != text && *end == '/') {
        header->pid = header->tid;
        header->tid = strtoll(end + 1, &end, 10);
    }
    if (end == text || !ends_word(*end))
        return false;
    text = skip_blanks(end);
    if (*text == '[' && text[1 + strspn(text + 1, "-" DIGITS)] == ']')
        text = skip_blanks(strchr(text, ']') + 1);
    header->has_time = take_time(&text, &header->time);
    size_t digits = strspn(text, DIGITS);
    if (digits && ends_word(text[digits])) {
        header->period = strtoull(text, NULL, 10);
        text = skip_blanks(text + digits);
    }
    size_t length = strcspn(text, BLANKS);
    if (length > 1 && text[length - 1] == ':' && strspn(text, DIGITS ".") < length - 1) {
        header->event = text;
        header->event_length = length - 1;
        text = skip_blanks(text + length);
    }
    header->rest = text;
    return header->has_time || header->event_length || !*text;
}

/* A command may hold spaces and numbers, so it ends where the rest first makes sense. */
static bool parse_header(const char *line, struct header *header)
{
    line = skip_blanks(line);
    for (const char *end = line; *(end += strcspn(end, BLANKS)) && end < line + COMMAND_COLUMNS;
         end = skip_blanks(end)) {
        if (parse_fields(skip_blanks(end), header)) {
            header->command = line;
            header->command_length = (size_t)(end - line);
            return true;
        }
    }
    return false;
}

/* Code in a perf map: CPython's trampolines are `py::NAME:FILE`, and the JVM's `Lpkg/Class;::m`. */
static void name_generated_code(struct tables *tables, struct frame *frame)
{
    const char *name = tables_string(tables, frame->name);
    const char *colon = text_starts_with(name, "py::") ? strchr(name + strlen("py::"), ':') : NULL;
    if (colon) {
        name += strlen("py::");
        frame->name = tables_add_bytes(tables, name, (size_t)(colon - name));
        frame->file = tables_add_string(tables, colon + 1);
        frame->kind = FRAME_PYTHON;
    } else {
        bool java =
            (*name == 'L' && strstr(name, "::")) || (strchr(name, '.') && strchr(name, '('));
        frame->kind = java ? FRAME_JAVA : FRAME_NATIVE;
    }
    /* The map's name has a pid in it, which would keep processes from merging. */
    frame->module = 0;
}

static frame_id name_frame(struct tables *tables, const char *text, size_t length)
{
    static const char deleted[] = " (deleted)";
    struct frame frame = {0};
    size_t end = names_find_place(text, length);
    if (end < length) {
        const char *place = text + end + 2;
        size_t size = length - end - 3;
        if (size > strlen(deleted) && text_starts_with(place + size - strlen(deleted), deleted))
            size -= strlen(deleted);
        if (strcmp(place, "inlined)") == 0)
            frame = (struct frame){.kind = FRAME_NATIVE, .flags = FRAME_INLINED};
        else if (strcmp(place, "[unknown])") != 0)
            names_parse_place(tables, &frame, place, size);
    }
    const char *plus = memrchr(text, '+', end);
    const char *module = text_base_name(tables_string(tables, frame.module));
    /* Code without a symbol is named by its offset in the library. */
    bool is_unnamed = plus && (size_t)(plus - text) == strlen(module) &&
                      text_starts_with(text, module) && strstr(module, ".so");
    if (plus && !is_unnamed && plus > text && text_starts_with(plus, "+0x") &&
        plus + 3 + strspn(plus + 3, HEX_DIGITS) == text + end)
        end = (size_t)(plus - text);
    frame.name = end ? tables_add_bytes(tables, text, end) : tables_add_string(tables, "[unknown]");
    if (text_starts_with(module, "jitted-") ||
        (text_starts_with(module, "perf-") && text_ends_with(module, ".map")))
        name_generated_code(tables, &frame);
    else if (text_starts_with(text, "[unknown]") && !frame.module)
        frame.kind = FRAME_NATIVE;
    return names_add_frame(tables, frame);
}

/* Returns 0 if it is none. */
static frame_id parse_frame(struct draft *draft, const char *line)
{
    line = skip_blanks(line);
    size_t digits = strspn(line, HEX_DIGITS);
    if (!digits || !ends_word(line[digits]))
        return 0;
    const char *text = skip_blanks(line + digits);
    size_t length = strlen(text);
    frame_id *frame = draft_recall(draft, text, length);
    if (!*frame)
        *frame = name_frame(draft->tables, text, length);
    return *frame;
}

/* With -F +srcline, a line that is indented by two follows each frame. */
static void add_source_line(struct script *script, const char *text)
{
    struct tables *tables = script->draft->tables;
    frame_id *last = script->frames.count ? &script->frames.items[script->frames.count - 1]
                                          : &script->header_frame;
    struct frame frame = tables->frames.items[*last];
    struct frame place = {0};
    size_t length = strlen(text);
    size_t end = names_find_place(text, length);
    names_parse_place(tables, &place, text, end);
    if (!*last || !place.line || frame.kind == FRAME_PYTHON)
        return;
    frame.file = place.file;
    frame.line = place.line;
    frame.flags |= text_ends_with(text, " (inlined)") ? FRAME_INLINED : 0;
    *last = names_add_frame(tables, frame);
}

/* Without modifiers and the PMU's name: `cycles` for `cycles:ppp` and `cpu_core/cycles/u`. */
static const char *name_event(struct tables *tables, const struct header *header)
{
    SCOPED_FREE char *copy = heap_format("%.*s", (int)header->event_length, header->event);
    char *name = copy;
    char *colon = strrchr(name, ':');
    if (colon && !colon[1 + strspn(colon + 1, "ukhpPGHSDIWe")])
        *colon = '\0';
    char *slash = strchr(name, '/');
    if (slash && strchr(slash + 1, '/') && !strchr(name, '=')) {
        name = slash + 1;
        name[strcspn(name, "/,")] = '\0';
    }
    return tables_string(tables, tables_add_string(tables, name));
}

static void set_metric(struct script *script, const char *event)
{
    struct draft *draft = script->draft;
    struct sample *sample = &script->sample;
    const char *view = "cpu";
    if (strcmp(event, "wall-clock") == 0) {
        view = "wall";
        sample->flags = 0;
        draft->omits_waiting = false;
    } else if (strcmp(event, "gil-clock") == 0) {
        view = "gil";
        sample->flags |= SAMPLE_GIL;
    } else if (*event && strcmp(event, "cpu-clock") != 0 && strcmp(event, "task-clock") != 0) {
        sample->metric = METRIC_EVENT;
        sample->labels = tables_add_label(draft->tables, sample->labels, LABEL_EVENT, event);
        sample->weight = MAX(sample->weight, 1);
        script->first_event = script->first_event ? script->first_event : event;
        return;
    }
    if (!script->has_time_samples) {
        draft->view = view;
        draft->interval = *event ? sample->weight : 0;
    }
    if (!*event)
        sample->weight = 0; /* A period of we know not what. */
    script->has_time_samples = true;
}

static void begin_sample(struct script *script, const struct header *header, uint64_t line_number)
{
    struct draft *draft = script->draft;
    struct tables *tables = draft->tables;
    /* These come with --show-mmap-events and the like. */
    script->state = text_starts_with(header->rest, "PERF_RECORD_") ||
                            text_starts_with(header->event, "PERF_RECORD_")
                        ? IN_SKIPPED_SAMPLE
                        : IN_SAMPLE;
    if (script->state != IN_SAMPLE)
        return;
    const char *command =
        tables_string(tables, tables_add_bytes(tables, header->command, header->command_length));
    labels_id labels =
        header->pid >= 0 ? tables_add_number_label(tables, 0, LABEL_PID, header->pid) : 0;
    labels = tables_add_label(tables, labels, LABEL_PROCESS, command);
    labels = tables_add_number_label(tables, labels, LABEL_TID, header->tid);
    script->sample = (struct sample){
        .time = header->time,
        .count = 1,
        .weight = header->period,
        .labels = tables_add_label(tables, labels, LABEL_THREAD, command),
        .flags = SAMPLE_RUNNING,
    };
    set_metric(script, name_event(tables, header));
    draft->timed |= header->has_time;
    script->header_line = line_number;
    script->header_frame = text_ends_with(header->rest, ")") ? parse_frame(draft, header->rest) : 0;
    script->frames.count = 0;
}

static bool end_sample(struct script *script)
{
    bool open = script->state == IN_SAMPLE;
    script->state = BETWEEN_SAMPLES;
    if (!open)
        return true;
    if (!script->frames.count && script->header_frame)
        VECTOR_PUSH(&script->frames, script->header_frame);
    struct draft *draft = script->draft;
    if (!draft_check_stack(draft, script->frames.count, "line", script->header_line))
        return false;
    for (size_t i = script->frames.count; i-- > 0;)
        script->sample.stack =
            tables_add_stack(draft->tables, script->sample.stack, script->frames.items[i]);
    return draft_add(draft, script->sample);
}

static bool reject_line(struct script *script, uint64_t number, const char *fault)
{
    draft_warn(script->draft, "line", number, fault);
    return import_check_malformed(script->draft, script->draft->samples.count);
}

static bool add_frame_line(struct script *script, const char *line, uint64_t number)
{
    if (script->state == IN_SKIPPED_SAMPLE)
        return true;
    if (script->state == BETWEEN_SAMPLES)
        return reject_line(script, number, "follows no sample's header");
    frame_id frame = parse_frame(script->draft, line);
    if (!frame && text_starts_with(line, "  ") && !ends_word(line[2])) {
        add_source_line(script, line + 2);
        return true;
    }
    /* Joining its neighbours would show a call that was never made. */
    VECTOR_PUSH(&script->frames,
                frame ? frame : tables_add_marker(script->draft->tables, "<unknown>"));
    if (script->frames.count > DRAFT_DEPTH_LIMIT)
        return end_sample(script);
    return frame || reject_line(script, number, "is not a frame");
}

static bool add_line(struct script *script, const char *line, uint64_t number)
{
    struct header header;
    bool indented = *line == ' ' || *line == '\t';
    if (*line == '#')
        return true;
    if (!*line)
        return end_sample(script);
    bool is_header = *line != '\t' && parse_header(line, &header) &&
                     (!indented || header.has_time || header.event_length);
    if (indented && !is_header)
        return add_frame_line(script, line, number);
    if (!end_sample(script))
        return false;
    if (is_header) {
        begin_sample(script, &header, number);
        return true;
    }
    script->state = IN_SKIPPED_SAMPLE;
    return reject_line(script, number, "is not a sample's header");
}

static int compare_times(const void *one, const void *other)
{
    uint64_t left = *(const uint64_t *)one;
    uint64_t right = *(const uint64_t *)other;
    return (left > right) - (left < right);
}

/* The median gap between a thread's time samples, or 0. */
static uint64_t estimate_interval(const struct draft *draft)
{
    SCOPED(map_deinit) struct map latest = {0};
    SCOPED_FREE uint64_t *gaps = heap_allocate(draft->samples.count, sizeof *gaps);
    size_t count = 0;
    for (size_t i = 0; i < draft->samples.count; i++) {
        const struct sample *sample = &draft->samples.items[i];
        if (sample->metric != METRIC_TIME)
            continue;
        uint32_t before = map_get(&latest, sample->labels);
        if (before && draft->samples.items[before - 1].time < sample->time)
            gaps[count++] = sample->time - draft->samples.items[before - 1].time;
        map_set(&latest, sample->labels, (uint32_t)i + 1);
    }
    qsort(gaps, count, sizeof *gaps, compare_times);
    return count ? gaps[count / 2] : 0;
}

/* perf's default event, taken at a steady rate, is the nearest thing to time that such a file has.
 */
static bool take_cycles_as_time(struct draft *draft)
{
    const struct tables *tables = draft->tables;
    for (size_t i = 0, count = draft->samples.count; i < count; i++) {
        struct sample sample = draft->samples.items[i];
        const char *event = tables_label(tables, sample.labels, LABEL_EVENT);
        if (strcmp(event, "cycles") != 0 && strcmp(event, "cpu-cycles") != 0)
            continue;
        sample.metric = METRIC_TIME;
        sample.weight = 0;
        sample.labels = tables->labels.items[sample.labels].parent;
        if (!draft_add(draft, sample))
            return false;
    }
    return true;
}

static bool read_perf_script(struct input *input, struct draft *draft)
{
    SCOPED(script_deinit) struct script script = {.draft = draft};
    draft->omits_waiting = true;
    size_t length = 0;
    for (char *line; (line = input_line(input, &length));) {
        for (char *zero = line; (zero = memchr(zero, 0, (size_t)(line + length - zero)));)
            *zero = '\xff'; /* Which is repaired like any byte that is not UTF-8. */
        if (!add_line(&script, line, input->line_number))
            return false;
    }
    /* The last sample of a torn file may lack its callers. */
    if (input->failed || (!input->torn && !end_sample(&script)))
        return false;
    if (!script.has_time_samples && script.first_event) {
        draft->view = script.first_event;
        if (!take_cycles_as_time(draft))
            return false;
    }
    if (!draft->interval)
        draft->interval = estimate_interval(draft);
    return true;
}

/* By a header with a time, or any header with a frame under it. */
static bool recognises_perf_script(const char *head, size_t length)
{
    SCOPED_FREE char *copy = heap_format("%.*s", (int)MIN(length, 64 * KIB), head);
    char *rest = NULL;
    bool after_header = false;
    for (char *line = strtok_r(copy, "\r\n", &rest); line; line = strtok_r(NULL, "\r\n", &rest)) {
        const char *address = skip_blanks(line);
        size_t digits = strspn(address, HEX_DIGITS);
        if (after_header && address > line && digits && ends_word(address[digits]) &&
            (*line == '\t' || text_ends_with(line, ")")))
            return true;
        struct header header;
        after_header = *line != '#' && parse_header(line, &header);
        if (after_header && header.has_time && !memchr(line, ';', (size_t)(header.rest - line)))
            return true;
    }
    return false;
}

const struct importer importer_perf_script = {"perf script", recognises_perf_script,
                                              read_perf_script};

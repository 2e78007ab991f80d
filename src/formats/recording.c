#include "formats/recording.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include "analysis/names.h"
#include "base/heap.h"
#include "base/scope.h"
#include "formats/import/import.h"
#include "formats/overlap.h"
#include "profile/slr_lock.h"

int recording_open_input(const struct recording_input *input, struct error *error)
{
    int descriptor = input->descriptor >= 0 ? fcntl(input->descriptor, F_DUPFD_CLOEXEC, 3)
                                            : open(input->name, O_RDONLY | O_CLOEXEC);
    if (descriptor >= 0 && lseek(descriptor, 0, SEEK_SET) == 0)
        return descriptor;
    scope_close(&descriptor);
    error_set_errno(error, errno, "cannot read %s", input->name);
    if (error->number == EACCES)
        error_advise(error, "run this as the user who made the recording");
    else if (error->number == ENOENT || error->number == ENOTDIR)
        error_advise(error, "give a .slr file, or a folder that `sidelight run` made");
    return -1;
}

static void report_progress(void *context, uint64_t bytes_read)
{
    struct recording *recording = context;
    if (recording->report_progress)
        recording->report_progress(recording, recording->bytes_passed + bytes_read);
}

/* The first reading settles how much of the input there is. */
static bool read_input(struct recording *recording, struct recording_input *input,
                       struct merge *merge, struct sink sink, struct error *error)
{
    SCOPED_CLOSE int descriptor = recording_open_input(input, error);
    if (descriptor < 0)
        return false;
    bool aligned = merge->unix_time >= 0 && input->unix_time >= 0;
    struct merge_input changes = {input->label,
                                  aligned ? (uint64_t)(input->unix_time - merge->unix_time) : 0};
    /* Asked first: a writer that ends after this has left its outcome, or was alive just now. */
    if (!input->length)
        input->is_growing = slr_is_locked(descriptor);
    struct slr_progress progress = {report_progress, recording, .limit = input->length,
                                    .is_growing = input->is_growing};
    if (!import_read(descriptor, input->name, merge->tables, merge_begin(merge, changes, sink),
                     &progress, input->length ? NULL : &recording->warnings, error))
        return false;
    if (input->length && progress.bytes_read != input->length)
        return error_set(error, "cannot read %s: it was rewritten meanwhile; try again",
                         input->name);
    /* --max-size may put another file in its place before we read it again. */
    input->is_growing = progress.is_growing;
    if (input->is_growing && input->descriptor < 0)
        input->descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 3);
    input->length = progress.bytes_read;
    input->torn |= progress.torn;
    recording->bytes_passed += progress.bytes_read;
    return true;
}

static void send_failures(struct recording *recording, struct sink sink)
{
    struct tables *tables = &recording->aggregate.tables;
    for (size_t i = 0; sink.event && i < recording->input_count; i++) {
        const struct recording_input *input = &recording->inputs[i];
        if (!input->failure && !input->absence)
            continue;
        SCOPED_FREE char *text =
            input->absence
                ? heap_format("%c%s.", toupper((unsigned char)*input->absence), input->absence + 1)
                : heap_format("A file is left out: %s.", input->failure);
        labels_id facts =
            tables_add_label(tables, 0, "kind", input->absence ? NOTE_UNANSWERED : NOTE_UNREADABLE);
        struct event note = {.attributes = tables_add_label(tables, facts, "text", text),
                             .kind = tables_add_string(tables, EVENT_NOTE)};
        sink.event(sink.context, &note);
    }
}

bool recording_replay_stored(struct recording *recording, struct sink sink, struct error *error)
{
    recording->bytes_passed = 0;
    for (size_t i = 0; i < recording->input_count; i++) {
        struct recording_input *input = &recording->inputs[i];
        if (!input->left_out && !read_input(recording, input, &recording->merge, sink, error))
            return false;
    }
    send_failures(recording, sink);
    return true;
}

bool recording_replay(struct recording *recording, struct sink sink, struct error *error)
{
    struct aggregate *aggregate = &recording->aggregate;
    if (!recording_replay_stored(recording, sink, error))
        return false;
    if (sink.sample)
        allocation_views_send(&aggregate->allocations, &aggregate->tables, sink);
    return true;
}

/*
 * A first reading, of which next to nothing is kept. It finds the inputs that are bad before any of
 * their samples is counted, when each began, and which of them the filter's labels select.
 */
struct survey {
    const struct filter *filter;
    struct map *selected;
    struct tables seen; /* Each label of any sample, as a set of its own. */
    struct overlap overlap;

    const struct recording_input *input;
    bool has_records;
    uint64_t duration;
    struct map started; /* By merge_key. */
    struct tables tables;
    struct map judged;
    VECTOR(uint64_t) keys; /* To be selected, if the input turns out sound. */
    int64_t unix_time;
};

static void survey_sample(void *context, const struct sample *sample)
{
    struct survey *survey = context;
    survey->has_records = true;
    survey->duration = MAX(survey->duration, sample->time + sample->duration);
    if (!survey->filter->conditions.count || map_get(&survey->judged, sample->labels))
        return;
    map_set(&survey->judged, sample->labels, 1);
    if (filter_selects(survey->filter, &survey->tables, sample->labels))
        VECTOR_PUSH(&survey->keys, merge_key(&survey->tables, sample->labels));
    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(&survey->tables, sample->labels, &list);
    VECTOR_EACH (label, &list.all)
        tables_add_label(&survey->seen, 0, tables_string(&survey->tables, label->key),
                         tables_string(&survey->tables, label->value));
}

static void survey_event(void *context, const struct event *event)
{
    struct survey *survey = context;
    const struct tables *tables = &survey->tables;
    survey->has_records = true;
    survey->duration = MAX(survey->duration, event->time);
    if (strcmp(tables_string(tables, event->kind), EVENT_START) != 0)
        return;
    int64_t start = tables_number_label(tables, event->attributes, "unix_ns", NOT_MEASURED);
    if (survey->unix_time < 0)
        survey->unix_time = start;
    if (!survey->input->label || map_get(&survey->started, merge_key(tables, event->labels)))
        return;
    map_set(&survey->started, merge_key(tables, event->labels), 1);
    /* In a merge, the name is the file's, a colon, and the recording's own. */
    const char *name = tables_label(tables, event->labels, LABEL_RECORDING);
    size_t length = strlen(survey->input->label);
    bool is_merged = strncmp(name, survey->input->label, length) == 0 && name[length] == ':';
    if (start >= 0)
        start = (int64_t)MIN((uint64_t)start + event->time, (uint64_t)INT64_MAX);
    VECTOR_PUSH(&survey->overlap.parts,
                (struct overlap_part){
                    .path = heap_copy_string(is_merged ? name + length + 1 : survey->input->name),
                    .start = start,
                    .is_merged = is_merged});
}

static bool survey_input(struct recording *recording, struct recording_input *input,
                         struct survey *survey, struct error *error)
{
    tables_init(&survey->tables);
    survey->input = input;
    survey->has_records = false;
    survey->duration = 0;
    survey->unix_time = NOT_MEASURED;
    size_t first_part = survey->overlap.parts.count;
    static const struct filter everything;
    SCOPED(merge_deinit) struct merge merge = {&survey->tables, &everything, .unix_time = -1};
    struct sink sink = {survey, survey_sample, NULL, survey_event};
    bool sound = read_input(recording, input, &merge, sink, error);
    if (sound && !survey->has_records && recording->input_count > 1)
        sound =
            error_set(error, "cannot read %s: it %s before its first record; %s", input->name,
                      input->torn ? "is cut off or damaged" : "ends", "copy or record it again");
    input->unix_time = survey->unix_time;
    if (!sound)
        overlap_truncate(&survey->overlap, first_part);
    for (size_t i = first_part; i < survey->overlap.parts.count; i++) {
        survey->overlap.parts.items[i].input = (size_t)(input - recording->inputs);
        survey->overlap.parts.items[i].duration = survey->duration;
    }
    map_deinit(&survey->started);
    for (size_t i = 0; sound && i < survey->keys.count; i++)
        map_set(survey->selected, survey->keys.items[i], 1);
    VECTOR_DEINIT(&survey->keys);
    map_deinit(&survey->judged);
    tables_deinit(&survey->tables);
    return sound;
}

/* Lists the values of the first key whose condition no sample meets, or else the keys. */
static bool explain_empty_selection(const struct survey *survey, const char *name,
                                    struct error *error)
{
    const struct tables *seen = &survey->seen;
    error_set(error, "no sample of %s has the labels that --where asks for", name);
    VECTOR_EACH (condition, &survey->filter->conditions) {
        SCOPED(names_deinit) struct names keys = {0};
        SCOPED(names_deinit) struct names values = {0};
        bool met = false;
        for (labels_id id = 1; id < seen->labels.count; id++) {
            VECTOR_PUSH(&keys.all, tables_string(seen, seen->labels.items[id].key));
            const char *value = tables_label(seen, id, condition->key);
            if (value)
                VECTOR_PUSH(&values.all, value);
            met |= value && names_list_has(condition->value, value);
        }
        if (met || condition->negated)
            continue;
        SCOPED(buffer_deinit) struct buffer list = {0};
        if (values.all.count) {
            names_add_phrase(&list, condition->key, &values);
            return error_advise(error, "it has %s", buffer_string(&list));
        }
        names_add_list(&list, &keys);
        return error_advise(error, "its keys are %s", list.length ? buffer_string(&list) : "none");
    }
    return false;
}

static void leave_out_repeats(struct recording *recording, const struct overlap *overlap)
{
    VECTOR_EACH (part, &overlap->parts) {
        struct recording_input *input = &recording->inputs[part->input];
        if (!part->is_merged || !input->found || input->left_out)
            continue;
        const char *source = overlap_find_source(overlap, part);
        if (!source)
            continue;
        input->left_out = true;
        buffer_format(&recording->warnings,
                      "%s is left out: it is a merge that holds %s, which would count twice\n",
                      input->name, source);
    }
}

static bool survey_inputs(struct recording *recording, struct survey *survey, struct error *error)
{
    size_t files = 0;
    for (size_t i = 0; i < recording->input_count; i++) {
        struct recording_input *input = &recording->inputs[i];
        input->left_out = input->absence;
        files += !input->absence;
        if (input->absence || survey_input(recording, input, survey, error))
            continue;
        if (recording->input_count == 1)
            return false;
        buffer_format(&recording->warnings, "%s\n", error->message);
        input->left_out = true;
        input->failure = heap_copy_string(error->message);
        recording->failures++;
    }
    leave_out_repeats(recording, &survey->overlap);
    for (size_t i = 0; i < recording->input_count; i++) {
        struct recording_input *input = &recording->inputs[i];
        input->torn &= !input->left_out;
        if (!input->left_out && input->unix_time >= 0 &&
            (recording->merge.unix_time < 0 || input->unix_time < recording->merge.unix_time))
            recording->merge.unix_time = input->unix_time;
    }
    if (recording->failures == files)
        return error_set(error, "none of the %zu files could be read", files);
    if (!survey->filter->conditions.count)
        return true;
    recording->merge.selected = survey->selected;
    return survey->selected->count || explain_empty_selection(survey, recording->name, error);
}

/* A file that is given twice counts twice. */
static void label_inputs(struct recording *recording)
{
    SCOPED(map_deinit) struct map uses = {0};
    for (size_t i = 0; i < recording->input_count; i++) {
        struct recording_input *input = &recording->inputs[i];
        uint64_t key = XXH3_64bits(input->name, strlen(input->name));
        uint32_t use = map_get(&uses, key) + 1;
        map_set(&uses, key, use);
        input->label =
            use > 1 ? heap_format("%s#%u", input->name, use) : heap_copy_string(input->name);
    }
}

bool recording_load(struct recording *recording, bool keeps_labels, struct error *error)
{
    static const struct filter everything;
    const struct filter *filter = recording->filter ? recording->filter : &everything;
    struct aggregate *aggregate = &recording->aggregate;
    aggregate_init(aggregate, keeps_labels);
    aggregate->filter = recording->filter = filter;
    aggregate->weighs_counts = recording->weighs_counts;
    aggregate->groups_are_roots = recording->groups_are_roots;
    recording->merge = (struct merge){&aggregate->tables, filter, !recording->groups_are_roots, -1};
    if (recording->input_count > 1)
        label_inputs(recording);
    if (recording->input_count > 1 || filter->conditions.count) {
        struct survey survey = {filter, &recording->selected};
        tables_init(&survey.seen);
        bool sound = survey_inputs(recording, &survey, error);
        tables_deinit(&survey.seen);
        overlap_deinit(&survey.overlap);
        if (!sound)
            return false;
    }
    if (!recording_replay_stored(recording, aggregate_sink(aggregate), error))
        return false;
    if (aggregate->allocations.sites.count &&
        !recording_replay_stored(recording, allocation_views_peak_sink(&aggregate->allocations),
                                 error))
        return false;
    for (size_t i = 0; i < recording->input_count; i++)
        recording->torn |= recording->inputs[i].torn;
    aggregate_finish(aggregate);
    recording->loaded = true;
    return true;
}

void recording_deinit(struct recording *recording)
{
    for (size_t i = 0; i < recording->input_count; i++) {
        free(recording->inputs[i].label);
        free(recording->inputs[i].failure);
        recording->inputs[i].label = recording->inputs[i].failure = NULL;
    }
    aggregate_deinit(&recording->aggregate);
    merge_deinit(&recording->merge);
    map_deinit(&recording->selected);
    buffer_deinit(&recording->warnings);
}

const char *recording_title(const struct recording *recording)
{
    const char *title = recording->aggregate.summary.title;
    return title && *title ? title : "Sidelight profile";
}

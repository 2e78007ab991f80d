#include "net/series.h"

#include <ctype.h>

#include "base/scope.h"
#include "base/text.h"
#include "net/program_name.h"

enum {
    LONGEST_KEY = 1024,
    LONGEST_VALUE = 2048,
};

/* What passes Pyroscope's burst of 2 MB would be refused at every attempt. */
const struct pprof_limits series_limits = {
    .samples = 16000,
    .bytes = MIB,
    .depth = 1000,
    .string = 16 * KIB,
};

static bool is_listed(const label_keys *keys, const char *key)
{
    VECTOR_EACH (listed, keys)
        if (strcmp(*listed, key) == 0)
            return true;
    return false;
}

static bool is_wanted(const struct series_rules *rules, const char *key)
{
    static const char *const fleeting[] = {LABEL_PID,       LABEL_PROCESS, LABEL_TID,
                                           LABEL_THREAD_ID, LABEL_THREAD,  LABEL_TASK};
    if (is_listed(&rules->dropped, key))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(fleeting); i++)
        if (strcmp(key, fleeting[i]) == 0)
            return rules->keeps_all || is_listed(&rules->kept, key);
    return true;
}

bool series_check_service(const char *pattern, struct error *error)
{
    if (!*pattern)
        return error_set(error, "it is empty; give a name");
    for (const char *at = pattern; (at = strpbrk(at, "{}")); at++) {
        size_t length = strcspn(at + 1, "{}");
        if (*at != '{' || !length || *(at += length + 1) != '}')
            return error_set(error, "its braces must each hold a label's key, as in "
                                    "{namespace}/{program}");
    }
    return true;
}

/* False, with `out` emptied, if a label that it names is missing. */
static bool expand(struct buffer *out, const char *pattern, const struct tables *tables,
                   labels_id labels)
{
    for (const char *at = pattern; *at; at++) {
        if (*at != '{') {
            buffer_add_byte(out, (uint8_t)*at);
            continue;
        }
        SCOPED(buffer_deinit) struct buffer key = {0};
        buffer_add(&key, at + 1, strcspn(at + 1, "}"));
        at += key.length + 1;
        const char *value = tables_label(tables, labels, buffer_string(&key));
        if (!value || !*value) {
            buffer_truncate(out, 0);
            return false;
        }
        buffer_add_string(out, value);
    }
    return true;
}

static labels_id add_names(struct tables *tables, labels_id labels, const char *service)
{
    SCOPED(buffer_deinit) struct buffer name = {0};
    if (!expand(&name, "{" LABEL_PROGRAM "}", tables, labels)) {
        const char *command = tables_label(tables, labels, LABEL_PROCESS);
        program_name_add(&name, command ? command : "");
        labels = tables_add_label(tables, labels, LABEL_PROGRAM, buffer_string(&name));
    }
    const char *const patterns[] = {
        service,
        "{" LABEL_SERVICE "}",
        "{flyte_task}",
        "{namespace}/{container_name}",
        "{container_name}",
        "{" LABEL_PROGRAM "}",
    };
    buffer_truncate(&name, 0);
    for (size_t i = service ? 0 : 1; i < ARRAY_LENGTH(patterns); i++)
        if (expand(&name, patterns[i], tables, labels))
            break;
    return tables_add_label(tables, labels, LABEL_SERVICE, buffer_string(&name));
}

/* Letters, digits and underscores, with no digit first. Two underscores first are the server's. */
static void add_valid_key(struct buffer *out, const char *key)
{
    if (isdigit((unsigned char)*key))
        buffer_add_byte(out, '_');
    for (; *key && out->length < LONGEST_KEY; key++) {
        bool is_plain = isalnum((unsigned char)*key);
        if (is_plain || strcmp(buffer_string(out), "_") != 0)
            buffer_add_byte(out, is_plain ? (uint8_t)*key : '_');
    }
}

static labels_id add_cut(struct tables *tables, labels_id labels, const char *key,
                         const char *value)
{
    struct label_node node = {labels, tables_add_string(tables, key)};
    node.value = tables_add_bytes(tables, value, text_fitting_length(value, LONGEST_VALUE));
    return tables_add_label_node(tables, node);
}

static labels_id choose_labels(struct series_list *list, struct tables *tables, labels_id labels,
                               const struct series_rules *rules)
{
    labels = add_names(tables, labels, rules->service);
    labels_id chosen =
        add_cut(tables, 0, LABEL_SERVICE, tables_label(tables, labels, LABEL_SERVICE));
    /* It tells apart a scrape's services, so other labels must not crowd it out. */
    bool has_program = is_wanted(rules, LABEL_PROGRAM);
    if (has_program)
        chosen =
            add_cut(tables, chosen, LABEL_PROGRAM, tables_label(tables, labels, LABEL_PROGRAM));
    size_t count = 1 + (size_t)has_program;
    SCOPED(label_list_deinit) struct label_list given = {0};
    SCOPED(buffer_deinit) struct buffer name = {0};
    tables_list_labels(tables, labels, &given);
    VECTOR_EACH (node, &given.all) {
        const char *key = tables_string(tables, node->key);
        buffer_truncate(&name, 0);
        add_valid_key(&name, key);
        if (!node->key || !node->value || !is_wanted(rules, key) ||
            tables_label(tables, chosen, buffer_string(&name)))
            continue;
        if (count++ >= SERIES_LABEL_LIMIT && !rules->keeps_all)
            list->crowded_out = list->crowded_out ? list->crowded_out : key;
        else
            chosen =
                add_cut(tables, chosen, buffer_string(&name), tables_string(tables, node->value));
    }
    return chosen;
}

static int compare_samples(const void *one, const void *other)
{
    const struct pprof_sample *a = one, *b = other;
    uint64_t first = map_key(a->labels, a->stack), second = map_key(b->labels, b->stack);
    return (first > second) - (first < second);
}

void series_list_init(struct series_list *list, struct aggregate *aggregate, struct view view,
                      const struct series_rules *rules)
{
    *list = (struct series_list){0};
    SCOPED(map_deinit) struct map choices = {0};
    SCOPED(map_deinit) struct map numbers = {0};
    VECTOR_EACH (tally, &aggregate->tallies) {
        if (!tally->count || !aggregate_in_view(aggregate, tally, view))
            continue;
        labels_id given = aggregate->origins.items[tally->origin].labels;
        if (!map_get(&choices, given))
            map_set(&choices, given, choose_labels(list, &aggregate->tables, given, rules));
        labels_id labels = map_get(&choices, given);
        uint64_t key = map_key(labels, tally->stack);
        if (!map_get(&numbers, key)) {
            VECTOR_PUSH(&list->samples, (struct pprof_sample){labels, tally->stack});
            map_set(&numbers, key, (uint32_t)list->samples.count);
        }
        struct pprof_sample *sample = &list->samples.items[map_get(&numbers, key) - 1];
        sample->count += tally->count;
        sample->weight += tally->weight;
    }
    if (list->samples.count)
        qsort(list->samples.items, list->samples.count, sizeof *list->samples.items,
              compare_samples);
}

void series_list_deinit(struct series_list *list)
{
    VECTOR_DEINIT(&list->samples);
}

#include "analysis/names.h"

#include <inttypes.h>

#include "base/text.h"

#define DIGITS "0123456789"

enum {
    NAMES_SHOWN = 4,
    RANGES_SHOWN = 16,
};

void names_deinit(struct names *names)
{
    VECTOR_DEINIT(&names->all);
}

int names_compare(const char *one, const char *other)
{
    return strverscmp(one, other);
}

static int compare_items(const void *one, const void *other)
{
    return names_compare(*(const char *const *)one, *(const char *const *)other);
}

void names_sort(struct names *names)
{
    const char **items = names->all.items;
    if (!names->all.count)
        return;
    qsort((void *)items, names->all.count, sizeof *items, compare_items);
    size_t kept = 1;
    for (size_t i = 1; i < names->all.count; i++)
        if (strcmp(items[i], items[kept - 1]) != 0)
            items[kept++] = items[i];
    names->all.count = kept;
}

/* Only as we would write it, so that a range stands for the same text. */
static bool is_number(const char *text, int64_t *value)
{
    return !text[strspn(text, DIGITS)] && (*text != '0' || !text[1]) &&
           text_to_integer(text, value) && *value < INT64_MAX;
}

/* Appends at most `limit` names or ranges, and returns how many names are left. */
static size_t add_some(struct buffer *out, const struct names *names, const char *separator,
                       size_t limit)
{
    const char **items = names->all.items;
    size_t at = 0;
    for (size_t shown = 0; at < names->all.count && shown < limit; shown++) {
        buffer_format(out, "%s%s", at ? separator : "", items[at]);
        int64_t first = 0;
        bool numbered = is_number(items[at++], &first);
        int64_t last = first;
        for (int64_t next = 0;
             numbered && at < names->all.count && is_number(items[at], &next) && next == last + 1;
             at++)
            last = next;
        if (last > first)
            buffer_format(out, "-%" PRId64, last);
    }
    return names->all.count - at;
}

void names_add_list(struct buffer *out, struct names *names)
{
    names_sort(names);
    add_some(out, names, ",", SIZE_MAX);
}

void names_add_phrase(struct buffer *out, const char *key, struct names *names)
{
    names_sort(names);
    const char *plural = text_ends_with(key, "x") || text_ends_with(key, "s") ? "es" : "s";
    buffer_format(out, "%s%s ", key, names->all.count == 1 ? "" : plural);
    int64_t number = 0;
    size_t left = names->all.count && is_number(names->all.items[0], &number)
                      ? add_some(out, names, ",", RANGES_SHOWN)
                      : add_some(out, names, ", ", NAMES_SHOWN);
    if (left)
        buffer_format(out, " and %zu more", left);
}

bool names_list_has(const char *list, const char *value)
{
    int64_t number = 0;
    if (strcmp(list, value) == 0)
        return true;
    if (!is_number(value, &number) || list[strspn(list, DIGITS ",-")])
        return false;
    for (char *end = NULL; strspn(list, DIGITS); list = end + (*end == ',')) {
        int64_t first = strtoll(list, &end, 10);
        int64_t last = *end == '-' && strspn(end + 1, DIGITS) ? strtoll(end + 1, &end, 10) : first;
        if (first <= number && number <= last)
            return true;
    }
    return false;
}

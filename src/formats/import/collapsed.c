/* Collapsed stacks: frames, root first, with semicolons between them, and then a count. */
#include <math.h>

#include "base/scope.h"
#include "base/text.h"
#include "formats/import/importers.h"
#include "formats/import/names.h"

#define DIGITS "0123456789"

enum {
    FRACTION_SCALE = 1000
};

/* A frame of the last line. Most files are sorted, so a line begins like the one before it. */
struct step {
    size_t end; /* Of its text. */
    stack_id stack;
};

struct collapser {
    struct draft *draft;
    struct buffer last_line;
    VECTOR(struct step) steps;
    VECTOR(double) counts; /* By a stack's number in `numbers`, less one. */
    struct map numbers;
    uint64_t lines, lines_with_two_counts;
};

static void collapser_deinit(struct collapser *collapser)
{
    buffer_deinit(&collapser->last_line);
    VECTOR_DEINIT(&collapser->steps);
    VECTOR_DEINIT(&collapser->counts);
    map_deinit(&collapser->numbers);
}

static bool is_blank(char character)
{
    return character == ' ' || character == '\t';
}

static size_t last_word(const char *line, size_t length)
{
    while (length && !is_blank(line[length - 1]))
        length--;
    return length;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_count(const char *text, double *count)
{
    uint64_t whole = 0;
    size_t digits = 0;
    for (; digits < 15 && text[digits] >= '0' && text[digits] <= '9'; digits++)
        whole = whole * 10 + (uint64_t)(text[digits] - '0');
    *count = (double)whole;
    if (digits && !text[digits])
        return NULL;
    if (text[strspn(text, DIGITS ".eE+-")] || !text_to_number(text, count))
        return "does not end in a count";
    if (*count > (double)DRAFT_COUNT_LIMIT)
        return "has a count over the limit of 2^53";
    return *count < 0 ? "has a negative count" : NULL;
}

static size_t common_length(const char *one, const char *other, size_t limit)
{
    enum {
        STRIDE = 16
    };
    size_t same = 0;
    while (same + STRIDE <= limit && memcmp(one + same, other + same, STRIDE) == 0)
        same += STRIDE;
    while (same < limit && one[same] == other[same])
        same++;
    return same;
}

/* Keeps the steps that this line has in common with the last. Returns where the rest begins. */
static size_t reuse_steps(struct collapser *collapser, const char *line, size_t length)
{
    struct buffer *last = &collapser->last_line;
    size_t same = common_length(line, buffer_string(last), MIN(length, last->length));
    buffer_truncate(last, same);
    buffer_add(last, line + same, length - same);
    for (; collapser->steps.count; collapser->steps.count--) {
        size_t end = collapser->steps.items[collapser->steps.count - 1].end;
        if (end <= same && (end == length || line[end] == ';'))
            return end + 1;
    }
    return 0;
}

/* Stops one frame past the limit. */
static stack_id parse_stack(struct collapser *collapser, const char *line, size_t length)
{
    struct draft *draft = collapser->draft;
    size_t start = reuse_steps(collapser, line, length);
    size_t depth = collapser->steps.count;
    stack_id stack = depth ? collapser->steps.items[depth - 1].stack : 0;
    while (start < length && collapser->steps.count <= DRAFT_DEPTH_LIMIT) {
        const char *semicolon = memchr(line + start, ';', length - start);
        size_t end = semicolon ? (size_t)(semicolon - line) : length;
        if (end > start) {
            frame_id *frame = draft_recall(draft, line + start, end - start);
            if (!*frame)
                *frame = names_parse_frame(draft->tables, line + start, end - start);
            stack = tables_add_stack(draft->tables, stack, *frame);
        }
        VECTOR_PUSH(&collapser->steps, (struct step){end, stack});
        start = end + 1;
    }
    return stack;
}

static labels_id find_labels(const struct collapser *collapser)
{
    enum {
        ROOT_LIMIT = 256 /* A label set holds 1,024, and a process adds two. */
    };
    struct tables *tables = collapser->draft->tables;
    labels_id labels = 0;
    for (size_t i = 0; i < MIN(collapser->steps.count, ROOT_LIMIT); i++) {
        stack_id stack = collapser->steps.items[i].stack;
        struct frame frame = tables->frames.items[tables->stacks.items[stack].frame];
        if (frame.kind != FRAME_MARKER)
            break;
        labels = names_add_root_labels(tables, labels, tables_string(tables, frame.name));
    }
    return labels;
}

static bool add_count(struct collapser *collapser, stack_id stack, double count)
{
    uint32_t number = map_get(&collapser->numbers, stack);
    if (number) {
        collapser->counts.items[number - 1] += count;
        return true;
    }
    VECTOR_PUSH(&collapser->counts, count);
    map_set(&collapser->numbers, stack, (uint32_t)collapser->counts.count);
    return draft_add(
        collapser->draft,
        (struct sample){.labels = find_labels(collapser), .stack = stack, .flags = SAMPLE_RUNNING});
}

static bool add_line(struct collapser *collapser, const char *line, size_t length, uint64_t number)
{
    size_t end = last_word(line, length);
    double count = 0;
    const char *fault = end && !memchr(line + end, 0, length - end)
                            ? parse_count(line + end, &count)
                            : "does not end in a count";
    if (!length || (*line == '#' && (fault || is_blank(line[1]))))
        return true;
    if (fault) {
        draft_warn(collapser->draft, "line", number, fault);
        return import_check_malformed(collapser->draft, collapser->lines);
    }
    while (end && is_blank(line[end - 1]))
        end--;
    size_t digits_start = end;
    while (digits_start && line[digits_start - 1] >= '0' && line[digits_start - 1] <= '9')
        digits_start--;
    collapser->lines++;
    collapser->lines_with_two_counts += digits_start && is_blank(line[digits_start - 1]);
    for (; end && is_blank(*line); end--)
        line++;
    stack_id stack = parse_stack(collapser, line, end);
    return draft_check_stack(collapser->draft, collapser->steps.count, "line", number) &&
           (count == 0 || add_count(collapser, stack, count));
}

static void set_counts(struct collapser *collapser)
{
    struct draft *draft = collapser->draft;
    bool has_fractions = false;
    VECTOR_EACH (count, &collapser->counts)
        has_fractions |= *count != floor(*count);
    if (has_fractions)
        draft_note(draft, "some counts are fractions, so all are shown in thousandths");
    for (size_t i = 0; i < collapser->counts.count; i++) {
        double count = round(collapser->counts.items[i] * (has_fractions ? FRACTION_SCALE : 1));
        draft->samples.items[i].count = (uint64_t)MIN(MAX(count, 1), (double)DRAFT_WEIGHT_LIMIT);
    }
}

static bool read_collapsed(struct input *input, struct draft *draft)
{
    SCOPED(collapser_deinit) struct collapser collapser = {.draft = draft};
    size_t length = 0;
    for (const char *line; (line = input_line(input, &length));)
        if (!add_line(&collapser, line, length, input->line_number))
            return false;
    if (input->failed)
        return false;
    if (!collapser.lines || draft->malformed > MAX(collapser.lines, DRAFT_WARNING_LIMIT))
        return import_refuse(draft->error, draft->malformed ? buffer_string(&draft->first_fault)
                                                            : "it holds no stacks");
    if (collapser.lines > 1 && collapser.lines_with_two_counts == collapser.lines)
        draft_note(draft, "every line ends in two numbers, as a differential's does; the last is "
                          "taken as the count, and the other as part of a name");
    set_counts(&collapser);
    return true;
}

/* Any text may be. A stray zero is allowed for, as in a name from a damaged process. */
static bool recognises_collapsed(const char *head, size_t length)
{
    size_t zeroes = 0;
    for (size_t i = 0; i < MIN(length, 4 * KIB); i++)
        zeroes += !head[i];
    size_t unlike = 0; /* Lines that are sure to be malformed, before any that may be sound. */
    for (const char *end; unlike <= MALFORMED_FREELY && (end = strchr(head, '\n'));
         head = end + 1) {
        if (strcspn(head, DIGITS "\n") < (size_t)(end - head))
            break;
        unlike += *head != '#' && head + strspn(head, " \t\r") < end;
    }
    return zeroes <= 4 && unlike <= MALFORMED_FREELY;
}

const struct importer importer_collapsed = {"collapsed stacks", recognises_collapsed,
                                            read_collapsed};

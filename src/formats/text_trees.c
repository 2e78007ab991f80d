#include "formats/text_trees.h"

#include <regex.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "formats/cost_table.h"
#include "formats/frame_text.h"
#include "formats/wording.h"

#define DEFAULT_MIN_PERCENT 0.5 /* As in perf. */

enum {
    DEFAULT_TREE_LIMIT = 25
};

enum direction {
    CALLERS_OF_SELF, /* Of the samples that ended in the function. */
    CALLERS,
    CALLEES,
};

struct cost {
    uint64_t self, total;
    uint32_t first_child, children; /* In `order`. */
};

struct tree {
    VECTOR(struct stack_node) nodes; /* Node 0 is above the roots. */
    VECTOR(struct cost) costs;
    struct stack_index index;
    uint32_t *order; /* Nodes by parent, the costliest first. */
};

struct printer {
    FILE *stream;
    struct aggregate *aggregate;
    const struct format_options *options;
    struct frame_merger merger;
    uint64_t whole;
    double min_percent;
    VECTOR(frame_id) path; /* Leaf first. */
    struct buffer line, printable;
};

static void tree_deinit(struct tree *tree)
{
    VECTOR_DEINIT(&tree->nodes);
    VECTOR_DEINIT(&tree->costs);
    stack_index_deinit(&tree->index);
    free(tree->order);
}

static void printer_deinit(struct printer *printer)
{
    frame_merger_deinit(&printer->merger);
    VECTOR_DEINIT(&printer->path);
    buffer_deinit(&printer->line);
    buffer_deinit(&printer->printable);
}

static uint32_t add_call(struct tree *tree, uint32_t parent, frame_id frame, uint64_t amount)
{
    struct stack_node node = {parent, frame};
    uint32_t id = stack_index_intern(&tree->index, tree->nodes.items, tree->nodes.count, node);
    if (id == tree->nodes.count) {
        VECTOR_PUSH(&tree->nodes, node);
        VECTOR_PUSH(&tree->costs, (struct cost){0});
    }
    tree->costs.items[id].total += amount;
    return id;
}

/*
 * A function of 0 is the stack's root. A sample counts once for a recursive function: its callers
 * are those of its innermost call, and its callees those of the outermost.
 */
static void add_path(struct tree *tree, const struct printer *printer, enum direction direction,
                     frame_id function, uint64_t amount)
{
    const frame_id *path = printer->path.items;
    size_t count = printer->path.count;
    uint32_t node = 0;
    for (size_t i = 0; i < count; i++) {
        frame_id frame = path[direction == CALLEES ? count - 1 - i : i];
        if (node || !function || frame == function)
            node = add_call(tree, node, frame, amount);
        else if (direction == CALLERS_OF_SELF)
            break;
    }
    tree->costs.items[node].self += amount;
}

struct sorting {
    const struct tree *tree;
    const struct frame_merger *merger;
};

static int compare_nodes(const void *one, const void *other, void *context)
{
    const struct sorting *sorting = context;
    uint32_t left = *(const uint32_t *)one;
    uint32_t right = *(const uint32_t *)other;
    const struct stack_node *nodes = sorting->tree->nodes.items;
    const struct cost *costs = sorting->tree->costs.items;
    if (nodes[left].parent != nodes[right].parent)
        return nodes[left].parent < nodes[right].parent ? -1 : 1;
    if (costs[left].total != costs[right].total)
        return costs[left].total > costs[right].total ? -1 : 1;
    return frame_merger_compare(sorting->merger, nodes[left].frame, nodes[right].frame);
}

/* Calls under the threshold are left out here. The function itself never is. */
static void sort_tree(struct tree *tree, const struct printer *printer, frame_id function)
{
    tree->order = heap_allocate(tree->nodes.count, sizeof *tree->order);
    uint32_t count = 0;
    for (uint32_t node = 1; node < tree->nodes.count; node++)
        if ((function && !tree->nodes.items[node].parent) ||
            cost_percent(tree->costs.items[node].total, printer->whole) >= printer->min_percent)
            tree->order[count++] = node;
    qsort_r(tree->order, count, sizeof *tree->order, compare_nodes,
            &(struct sorting){tree, &printer->merger});
    for (uint32_t i = count; i-- > 0;) {
        struct cost *parent = &tree->costs.items[tree->nodes.items[tree->order[i]].parent];
        parent->first_child = i;
        parent->children++;
    }
}

static void build_tree(struct tree *tree, struct printer *printer, enum direction direction,
                       frame_id function)
{
    const struct aggregate *aggregate = printer->aggregate;
    const struct stack_node *stacks = aggregate->tables.stacks.items;
    VECTOR_EXTEND(&tree->nodes, 1);
    VECTOR_EXTEND(&tree->costs, 1);
    VECTOR_EACH (tally, &aggregate->tallies) {
        if (!aggregate_in_view(aggregate, tally, printer->options->view) ||
            (direction == CALLERS_OF_SELF &&
             frame_merger_choose(&printer->merger, stacks[tally->stack].frame) != function))
            continue;
        printer->path.count = 0;
        for (stack_id stack = tally->stack; stack; stack = stacks[stack].parent)
            VECTOR_PUSH(&printer->path, frame_merger_choose(&printer->merger, stacks[stack].frame));
        add_path(tree, printer, direction, function, tally->count);
    }
    sort_tree(tree, printer, function);
}

static void add_name(struct printer *printer, frame_id frame)
{
    const struct format_options *options = printer->options;
    frame_text_add(&printer->line, &printer->aggregate->tables, frame,
                   options->lines == LINES_NONE ? LINES_NONE : LINES_FUNCTION,
                   options->full_filenames);
}

static void end_line(struct printer *printer)
{
    text_add_printable(&printer->printable, buffer_string(&printer->line));
    fprintf(printer->stream, "%s\n", buffer_string(&printer->printable));
    buffer_truncate(&printer->line, 0);
    buffer_truncate(&printer->printable, 0);
}

/* A node whose children are being printed. */
struct visit {
    uint32_t node, next_child;
    size_t indent; /* The length of the margin that its children start from. */
};

/* As in perf, a call that has all of its parent's cost is not indented, or stacks would not fit. */
static void print_tree(const struct tree *tree, struct printer *printer, enum direction direction)
{
    SCOPED(buffer_deinit) struct buffer margin = {0};
    VECTOR(struct visit) visits = {0};
    VECTOR_PUSH(&visits, (struct visit){0});
    while (visits.count && !ferror_unlocked(printer->stream)) {
        struct visit *visit = &visits.items[visits.count - 1];
        const struct cost *parent = &tree->costs.items[visit->node];
        if (visit->next_child == parent->children) {
            visits.count--;
            continue;
        }
        uint32_t node = tree->order[parent->first_child + visit->next_child++];
        const struct cost *cost = &tree->costs.items[node];
        bool is_last = visit->next_child == parent->children;
        bool branches = visit->node && (cost->total < parent->total || visits.count == 2);
        buffer_truncate(&margin, visit->indent);
        buffer_format(&printer->line, "%7.1f%%", cost_percent(cost->total, printer->whole));
        if (direction == CALLEES && cost->self)
            buffer_format(&printer->line, " %7.1f%%", cost_percent(cost->self, printer->whole));
        else if (direction == CALLEES)
            buffer_format(&printer->line, " %8s", "");
        buffer_add_string(&printer->line, "  ");
        buffer_add(&printer->line, margin.data, margin.length);
        if (branches) {
            buffer_add_string(&printer->line, is_last ? "└─ " : "├─ ");
            buffer_add_string(&margin, is_last ? "   " : "│  ");
        }
        add_name(printer, tree->nodes.items[node].frame);
        end_line(printer);
        VECTOR_PUSH(&visits, (struct visit){node, 0, margin.length});
    }
    VECTOR_DEINIT(&visits);
}

static void write_tree(struct printer *printer, enum direction direction, frame_id function)
{
    SCOPED(tree_deinit) struct tree tree = {0};
    build_tree(&tree, printer, direction, function);
    print_tree(&tree, printer, direction);
}

static void write_heading(struct printer *printer, enum direction direction, const char *pattern)
{
    end_line(printer);
    buffer_add_string(&printer->line, direction == CALLEES ? "Callees" : "Callers");
    if (*pattern)
        buffer_format(&printer->line, " of %s", pattern);
    else
        buffer_add_string(&printer->line,
                          direction == CALLEES ? " from the root" : " of the hottest functions");
    buffer_add_string(&printer->line, ", of ");
    wording_add_amount(&printer->line, printer->options->view, printer->whole);
    if (printer->min_percent > 0)
        buffer_format(&printer->line, ", down to %g%%", printer->min_percent);
    buffer_add_byte(&printer->line, ':');
    end_line(printer);
    if (direction == CALLEES)
        fprintf(printer->stream, "%8s %8s  Function\n", "Total", "Self");
    else
        fprintf(printer->stream, "%8s  Function\n", direction == CALLERS ? "Total" : "Self");
}

bool text_trees_check_pattern(const char *option, const char *pattern, struct error *error)
{
    regex_t compiled;
    int failure = regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB);
    if (!failure) {
        regfree(&compiled);
        return true;
    }
    char reason[128];
    regerror(failure, &compiled, reason, sizeof reason);
    error_set(error, "--%s cannot be \"%s\": %s", option, pattern, reason);
    return error_advise(error, "give a regular expression as for `grep -E`");
}

/* By its name, or as it is shown. What is shown may also be pasted, parentheses and all. */
static bool matches(struct printer *printer, const regex_t *compiled, const char *pattern,
                    frame_id frame)
{
    const struct tables *tables = &printer->aggregate->tables;
    const char *name = tables_string(tables, tables->frames.items[frame].name);
    add_name(printer, frame);
    const char *shown = buffer_string(&printer->line);
    bool found = strcmp(pattern, shown) == 0 || regexec(compiled, name, 0, NULL, 0) == 0 ||
                 regexec(compiled, shown, 0, NULL, 0) == 0;
    buffer_truncate(&printer->line, 0);
    return found;
}

/* Those that match, or without a pattern the hottest; the costliest first. */
static void choose_functions(struct printer *printer, const char *pattern,
                             struct hot_functions *chosen)
{
    struct format_options options = *printer->options;
    options.table = (struct table_options){
        .order = *pattern ? COST_ORDER_TOTAL : COST_ORDER_SELF,
        .min_percent = *pattern ? 0 : printer->min_percent,
    };
    cost_table_find(chosen, printer->aggregate, &options, SIZE_MAX);
    regex_t compiled;
    if (regcomp(&compiled, pattern, REG_EXTENDED | REG_NOSUB) != 0)
        abort();
    size_t count = 0;
    VECTOR_EACH (function, &chosen->all)
        if (*pattern ? matches(printer, &compiled, pattern, function->frame) : function->self)
            chosen->all.items[count++] = *function;
    chosen->all.count = count;
    regfree(&compiled);
}

static void write_trees(struct printer *printer, enum direction direction, const char *pattern)
{
    write_heading(printer, direction, pattern);
    if (direction == CALLEES && !*pattern) {
        write_tree(printer, direction, 0);
        return;
    }
    SCOPED(hot_functions_deinit) struct hot_functions chosen = {0};
    choose_functions(printer, pattern, &chosen);
    size_t limit =
        printer->options->table.limit ? printer->options->table.limit : DEFAULT_TREE_LIMIT;
    for (size_t i = 0; i < MIN(chosen.all.count, limit); i++) {
        if (i)
            end_line(printer);
        write_tree(printer, direction,
                   frame_merger_choose(&printer->merger, chosen.all.items[i].frame));
    }
    if (chosen.all.count > limit)
        fprintf(printer->stream, "\n%8s  and %zu more; --limit all shows them\n", "",
                chosen.all.count - limit);
}

static bool check_match(struct printer *printer, const char *pattern, struct error *error)
{
    if (!pattern || !*pattern)
        return true;
    SCOPED(hot_functions_deinit) struct hot_functions chosen = {0};
    choose_functions(printer, pattern, &chosen);
    return chosen.all.count ||
           error_set(error, "no function in the %s view matches \"%s\"; --limit all lists them",
                     view_name(printer->options->view), pattern);
}

static struct printer printer_for(struct aggregate *aggregate, const struct format_options *options)
{
    const struct table_options *table = &options->table;
    return (struct printer){
        .aggregate = aggregate,
        .options = options,
        .merger = {&aggregate->tables, LINES_FUNCTION, .full_filenames = true},
        .whole = aggregate_count(aggregate, options->view),
        .min_percent = table->has_min_percent ? table->min_percent : DEFAULT_MIN_PERCENT,
    };
}

bool text_trees_check_matches(struct aggregate *aggregate, const struct format_options *options,
                              struct error *error)
{
    SCOPED(printer_deinit) struct printer printer = printer_for(aggregate, options);
    return check_match(&printer, options->table.callers, error) &&
           check_match(&printer, options->table.callees, error);
}

void text_trees_write(struct aggregate *aggregate, const struct format_options *options,
                      FILE *stream)
{
    const struct table_options *table = &options->table;
    SCOPED(printer_deinit) struct printer printer = printer_for(aggregate, options);
    printer.stream = stream;
    if (table->callers)
        write_trees(&printer, *table->callers ? CALLERS : CALLERS_OF_SELF, table->callers);
    if (table->callees)
        write_trees(&printer, CALLEES, table->callees);
}

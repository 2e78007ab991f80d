#include "analysis/comparison.h"

#include <math.h>
#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

#define FALSE_ALARM_CHANCE 1e-3
#define LEAST_CHANGE 0.001 /* Less would be shown as nothing. */
#define GROWTH_GRAIN MIB   /* Growth is shared out among stacks about this coarsely. */
#define SEVERAL_FILES UINT32_MAX

struct compared_stack {
    stack_id stack;
    struct evidence sides[SIDES];
};

void comparison_init(struct comparison *comparison, size_t group_depth, bool absolute)
{
    *comparison = (struct comparison){absolute, .group_depth = group_depth};
    aggregate_init(&comparison->both, false);
}

void comparison_deinit(struct comparison *comparison)
{
    aggregate_deinit(&comparison->both);
    call_tree_deinit(&comparison->tree);
    VECTOR_DEINIT(&comparison->functions);
    VECTOR_DEINIT(&comparison->stacks);
    map_deinit(&comparison->stack_index);
    map_deinit(&comparison->sources);
    free(comparison->nodes);
}

static uint64_t symbol_key(const struct tables *tables, const struct frame *frame)
{
    const char *name = tables_string(tables, frame->name);
    const char *library = text_base_name(tables_string(tables, frame->module));
    return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(library, strlen(library)));
}

void comparison_survey(struct comparison *comparison, enum side side,
                       const struct aggregate *aggregate, struct view view)
{
    const struct tables *tables = &aggregate->tables;
    struct profile_facts *facts = &comparison->facts[side];
    /* Memory is not a fixed whole to share out, as time is: twice as much of all is a change. */
    comparison->absolute |= view_is_of_memory(view);
    comparison->has_unasked_native |= aggregate->summary.has_unasked_native;
    facts->has_native = aggregate->summary.has_unasked_native;
    VECTOR_EACH (frame, &tables->frames) {
        facts->has_native |= frame->kind == FRAME_NATIVE;
        if (frame->kind != FRAME_NATIVE || !frame->module || !(frame->file || frame->short_file))
            continue;
        string_id file =
            tables_add_string(&comparison->both.tables, frame_shown_file(tables, frame, false));
        uint64_t key = symbol_key(tables, frame);
        string_id known = map_get(&comparison->sources, key);
        map_set(&comparison->sources, key, known && known != file ? SEVERAL_FILES : file);
    }
    SCOPED(whereabouts_cache_deinit) struct whereabouts_cache cache = {tables};
    VECTOR_EACH (tally, &aggregate->tallies)
        if (!facts->has_interpreted && aggregate_in_view(aggregate, tally, view))
            facts->has_interpreted = whereabouts_of(&cache, tally->stack).has_interpreted;
    const struct profile_facts *both = comparison->facts;
    comparison->native_is_one_sided = both[BEFORE].has_interpreted && both[AFTER].has_interpreted &&
                                      both[BEFORE].has_native != both[AFTER].has_native;
}

/* Another tool's file may not tell Python from native code, so the kind is left out too. */
static frame_id copy_function(struct comparison *comparison, const struct tables *from, frame_id id)
{
    struct tables *to = &comparison->both.tables;
    const struct frame *frame = &from->frames.items[id];
    struct frame copy = {.kind = frame->kind == FRAME_KERNEL ? FRAME_KERNEL : FRAME_MARKER};
    copy.name = tables_add_string(to, tables_string(from, frame->name));
    if (frame->kind == FRAME_NATIVE && !frame->file && !frame->short_file)
        copy.file = map_get(&comparison->sources, symbol_key(from, frame));
    if (!copy.file || copy.file == SEVERAL_FILES)
        copy.file = tables_add_string(to, frame_shown_file(from, frame, false));
    return tables_add_frame(to, copy);
}

static stack_id copy_stack(struct comparison_intake *intake, stack_id stack)
{
    const struct tables *from = &intake->aggregate->tables;
    struct tables *to = &intake->comparison->both.tables;
    if (!stack)
        return tables_add_stack(to, 0, tables_add_marker(to, FRAME_NONE_NAME));
    bool omits_native =
        (intake->comparison->has_unasked_native || intake->comparison->native_is_one_sided) &&
        whereabouts_of(&intake->whereabouts, stack).has_interpreted;
    VECTOR_EXTEND(&intake->copies[omits_native], (size_t)stack + 1);
    stack_id *copies = intake->copies[omits_native].items;
    for (; stack && !copies[stack]; stack = from->stacks.items[stack].parent)
        VECTOR_PUSH(&intake->path, stack);
    stack_id copy = copies[stack];
    while (intake->path.count) {
        stack = intake->path.items[--intake->path.count];
        frame_id frame = from->stacks.items[stack].frame;
        if (!omits_native || !frame_is_native(from, frame))
            copy = tables_add_stack(to, copy, copy_function(intake->comparison, from, frame));
        copies[stack] = copy;
    }
    return copy;
}

/* Without native frames, threads that run no Python are not sampled, so they would all seem new. */
static bool is_hidden_from_other(struct comparison_intake *intake, stack_id stack)
{
    const struct tables *tables = &intake->aggregate->tables;
    return intake->comparison->native_is_one_sided &&
           !whereabouts_of(&intake->whereabouts, stack).has_interpreted &&
           frame_is_native(tables, tables->stacks.items[stack].frame);
}

/* How many independent observations a sum of memory is worth. An exact one has no noise. */
static uint64_t count_observations(const struct comparison_intake *intake,
                                   const struct sample *sample)
{
    uint64_t bytes = sample->weight;
    if (sample->metric == METRIC_GROWTH)
        return MAX(bytes / GROWTH_GRAIN, 1);
    if (!(sample->flags & SAMPLE_ESTIMATED))
        return UINT64_MAX;
    uint64_t mean = intake->aggregate->allocations.mean;
    return mean ? MAX(bytes / mean, 1) : 1;
}

static void take_sample(void *context, const struct sample *given)
{
    struct comparison_intake *intake = context;
    struct sample sample = *given;
    uint32_t thread = thread_number(&intake->numbers, sample.labels);
    if (!view_accepts_sample(intake->view, &intake->aggregate->tables, &sample) ||
        is_hidden_from_other(intake, sample.stack))
        return;
    if (view_is_of_memory(intake->view)) {
        sample.weight = allocations_weigh(given, intake->view);
        sample.count = count_observations(intake, given);
    }
    sample.stack = copy_stack(intake, sample.stack);
    evidence_collect(&intake->collector, 0, thread, sample.stack, &sample);
}

struct sink comparison_intake_sink(struct comparison_intake *intake)
{
    intake->numbers.aggregate = intake->aggregate;
    intake->whereabouts.tables = &intake->aggregate->tables;
    return (struct sink){intake, take_sample};
}

void comparison_intake_finish(struct comparison_intake *intake)
{
    struct comparison *comparison = intake->comparison;
    struct profile_facts *facts = &comparison->facts[intake->side];
    VECTOR_EACH (tally, &intake->aggregate->tallies)
        if (aggregate_in_view(intake->aggregate, tally, intake->view) &&
            !is_hidden_from_other(intake, tally->stack))
            facts->count += tally->count;
    facts->is_estimate = intake->view.is_estimate;
    facts->duration = intake->aggregate->summary.duration;
    struct tables *tables = &comparison->both.tables;
    comparison->view = intake->view;
    if (intake->view.event)
        comparison->view.event =
            tables_string(tables, tables_add_string(tables, intake->view.event));

    evidence_collector_close(&intake->collector);
    VECTOR_EACH (cell, &intake->collector.cells) {
        if (!map_get(&comparison->stack_index, cell->stack)) {
            VECTOR_PUSH(&comparison->stacks, (struct compared_stack){cell->stack});
            map_set(&comparison->stack_index, cell->stack, (uint32_t)comparison->stacks.count);
        }
        uint32_t number = map_get(&comparison->stack_index, cell->stack);
        comparison->stacks.items[number - 1].sides[intake->side] = cell->evidence;
        facts->sampling_variance += cell->evidence.sampling_variance;
    }
    thread_numbers_deinit(&intake->numbers);
    evidence_collector_deinit(&intake->collector);
    whereabouts_cache_deinit(&intake->whereabouts);
    for (size_t i = 0; i < ARRAY_LENGTH(intake->copies); i++)
        VECTOR_DEINIT(&intake->copies[i]);
    VECTOR_DEINIT(&intake->path);
}

static struct measure measure_of(const struct compared_stack *stack)
{
    const struct evidence *sides = stack->sides;
    return (struct measure){{sides[BEFORE].amount, sides[AFTER].amount},
                            {evidence_variance(&sides[BEFORE], &sides[AFTER]),
                             evidence_variance(&sides[AFTER], &sides[BEFORE])}};
}

static void add_measure(struct measure *sum, const struct measure *more)
{
    for (enum side side = 0; side < SIDES; side++) {
        sum->amounts[side] += more->amounts[side];
        sum->variances[side] += more->variances[side];
    }
}

/*
 * What a side saw little or nothing of would seem not to vary there. So each is given at least the
 * variance that it would have if both were alike.
 */
static struct difference judge(const struct comparison *comparison, const struct measure *measure,
                               double threshold)
{
    const struct measure *whole = &comparison->whole;
    double sum = measure->amounts[BEFORE] + measure->amounts[AFTER];
    double pooled = fmin(sum / (whole->amounts[BEFORE] + whole->amounts[AFTER]), 1);
    struct difference difference = {0};
    double variance = 0;
    for (enum side side = 0; side < SIDES; side++) {
        double total = whole->amounts[comparison->absolute ? BEFORE : side];
        double share = difference.shares[side] = measure->amounts[side] / total;
        double one_sample = comparison->facts[side].sampling_variance / whole->amounts[side];
        double inside = measure->variances[side];
        double outside = fmax(whole->variances[side] - inside, 0);
        double own =
            comparison->absolute ? inside : pow(1 - share, 2) * inside + pow(share, 2) * outside;
        double alike =
            one_sample * (comparison->absolute ? sum / 2 : pooled * (1 - pooled) * total);
        variance += fmax(own, alike) / (total * total);
    }
    difference.change = difference.shares[AFTER] - difference.shares[BEFORE];
    difference.significant =
        fabs(difference.change) >= fmax(LEAST_CHANGE, threshold * sqrt(variance));
    return difference;
}

static stack_id group_of(const struct comparison *comparison, stack_id stack)
{
    const struct stack_node *stacks = comparison->both.tables.stacks.items;
    stack_id group = stack;
    for (size_t above = 0; stack; stack = stacks[stack].parent)
        if (++above > comparison->group_depth)
            group = stacks[group].parent;
    return group;
}

static void measure_functions(struct comparison *comparison)
{
    const struct stack_node *stacks = comparison->both.tables.stacks.items;
    SCOPED(map_deinit) struct map index = {0};
    SCOPED_FREE stack_id *last_leaves =
        heap_allocate(comparison->both.tables.frames.count, sizeof *last_leaves);
    VECTOR_EACH (leaf, &comparison->stacks) {
        struct measure measure = measure_of(leaf);
        add_measure(&comparison->whole, &measure);
        stack_id group = group_of(comparison, leaf->stack);
        for (stack_id stack = leaf->stack; stack != group; stack = stacks[stack].parent) {
            frame_id frame = stacks[stack].frame;
            if (last_leaves[frame] == leaf->stack) /* Recursion. */
                continue;
            last_leaves[frame] = leaf->stack;
            uint32_t number = map_get(&index, map_key(group, frame));
            if (!number) {
                VECTOR_PUSH(&comparison->functions, (struct function_change){group, frame});
                number = (uint32_t)comparison->functions.count;
                map_set(&index, map_key(group, frame), number);
            }
            add_measure(&comparison->functions.items[number - 1].total, &measure);
            if (stack == leaf->stack)
                add_measure(&comparison->functions.items[number - 1].self, &measure);
        }
    }
}

static void measure_nodes(struct comparison *comparison)
{
    struct sink sink = aggregate_sink(&comparison->both);
    VECTOR_EACH (leaf, &comparison->stacks)
        sink.sample(sink.context, &(struct sample){.count = 1, .stack = leaf->stack});
    aggregate_finish(&comparison->both);
    struct call_tree *tree = &comparison->tree;
    call_tree_build(tree, &comparison->both,
                    (struct call_tree_shape){VIEW_ALL, .lines = LINES_NONE});

    comparison->nodes = heap_allocate(tree->nodes.count, sizeof *comparison->nodes);
    for (size_t i = 0; i < comparison->stacks.count; i++) {
        struct measure measure = measure_of(&comparison->stacks.items[i]);
        add_measure(&comparison->nodes[tree->leaves[i]], &measure);
    }
    /* By depth: the sum of the siblings passed so far, going backwards. */
    SCOPED_FREE struct measure *pending = heap_allocate((size_t)tree->depth + 2, sizeof *pending);
    for (size_t node = tree->nodes.count; node-- > 0;) {
        uint32_t depth = tree->nodes.items[node].depth;
        add_measure(&comparison->nodes[node], &pending[depth + 1]);
        pending[depth + 1] = (struct measure){0};
        add_measure(&pending[depth], &comparison->nodes[node]);
    }
    comparison->node_threshold = evidence_threshold(FALSE_ALARM_CHANCE, tree->nodes.count);
}

bool function_change_is_significant(const struct function_change *function)
{
    return function->self_change.significant || function->total_change.significant;
}

static int compare_changes(const void *one, const void *other, void *merger)
{
    const struct function_change *sides[] = {one, other};
    double keys[2][4];
    for (size_t i = 0; i < 2; i++) {
        struct difference self = sides[i]->self_change;
        keys[i][0] = function_change_is_significant(sides[i]);
        keys[i][1] = self.significant ? self.change > 0 ? 1 + self.change : -self.change : 0;
        keys[i][2] = fabs(sides[i]->total_change.change);
        keys[i][3] = -(double)sides[i]->group;
    }
    for (size_t key = 0; key < ARRAY_LENGTH(keys[0]); key++)
        if (keys[0][key] != keys[1][key])
            return keys[0][key] > keys[1][key] ? -1 : 1;
    return frame_merger_compare(merger, sides[0]->frame, sides[1]->frame);
}

void comparison_finish(struct comparison *comparison)
{
    measure_functions(comparison);
    measure_nodes(comparison);
    double threshold = evidence_threshold(FALSE_ALARM_CHANCE, 2 * comparison->functions.count);
    VECTOR_EACH (function, &comparison->functions) {
        function->self_change = judge(comparison, &function->self, threshold);
        function->total_change = judge(comparison, &function->total, threshold);
    }
    struct frame_merger merger = {&comparison->both.tables, LINES_NONE};
    qsort_r(comparison->functions.items, comparison->functions.count,
            sizeof(struct function_change), compare_changes, &merger);
}

struct difference comparison_of_node(const struct comparison *comparison, size_t node)
{
    return judge(comparison, &comparison->nodes[node], comparison->node_threshold);
}

const char *function_change_status(const struct function_change *function)
{
    if (function->total.amounts[BEFORE] <= 0)
        return "new";
    if (function->total.amounts[AFTER] <= 0)
        return "gone";
    if (!function_change_is_significant(function))
        return "same";
    struct difference most =
        function->self_change.significant ? function->self_change : function->total_change;
    return most.change > 0 ? "grew" : "shrank";
}

const struct function_change *comparison_worst(const struct comparison *comparison, double *growth)
{
    const struct function_change *worst = NULL;
    *growth = 0;
    VECTOR_EACH (function, &comparison->functions) {
        const struct difference both[] = {function->self_change, function->total_change};
        for (size_t i = 0; i < ARRAY_LENGTH(both); i++) {
            if (both[i].significant && both[i].change > *growth + 1e-9) {
                *growth = both[i].change;
                worst = function;
            }
        }
    }
    return worst;
}

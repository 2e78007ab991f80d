#include "analysis/call_tree.h"

#include "analysis/roots.h"
#include "base/heap.h"
#include "base/scope.h"

/* The tree grows in the order of the tallies, and is put in its own order afterwards. */
struct builder {
    struct aggregate *aggregate;
    struct call_tree_shape shape;
    struct frame_merger merger;
    VECTOR(struct stack_node) nodes; /* A parent comes before its children. */
    struct stack_index node_index;

    struct placement {
        uint32_t base, node;
    } * placements; /* By stack: where it went when it was last put under `base`. */
    VECTOR(uint32_t) path;
};

static uint32_t add_node(struct builder *builder, uint32_t parent, frame_id frame)
{
    struct stack_node node = {parent, frame_merger_choose(&builder->merger, frame)};
    uint32_t id =
        stack_index_intern(&builder->node_index, builder->nodes.items, builder->nodes.count, node);
    if (id == builder->nodes.count)
        VECTOR_PUSH(&builder->nodes, node);
    return id;
}

static uint32_t add_stack(struct builder *builder, uint32_t base, stack_id stack)
{
    const struct stack_node *stacks = builder->aggregate->tables.stacks.items;
    struct placement *placements = builder->placements;
    for (; stack && !(placements[stack].node && placements[stack].base == base);
         stack = stacks[stack].parent)
        VECTOR_PUSH(&builder->path, stack);
    uint32_t node = stack ? placements[stack].node : base;
    while (builder->path.count) {
        stack = builder->path.items[--builder->path.count];
        node = add_node(builder, node, stacks[stack].frame);
        placements[stack] = (struct placement){base, node};
    }
    return node;
}

/* By origin: the stack of its process and thread frames. */
static stack_id *find_roots(struct aggregate *aggregate, struct call_tree_shape shape)
{
    SCOPED(roots_deinit) struct roots roots = {aggregate, shape.processes, shape.threads};
    stack_id *stacks = heap_allocate(aggregate->origins.count, sizeof *stacks);
    for (size_t i = 0; i < aggregate->origins.count; i++) {
        const struct origin *origin = &aggregate->origins.items[i];
        stacks[i] = roots_of_origin(&roots, origin->labels, origin->process);
    }
    return stacks;
}

static void add_tallies(struct builder *builder, uint32_t *leaves)
{
    struct aggregate *aggregate = builder->aggregate;
    SCOPED_FREE stack_id *roots = find_roots(aggregate, builder->shape);
    stack_index_deinit(&aggregate->tables.stack_index); /* To make room for ours. */
    builder->placements = heap_allocate(aggregate->tables.stacks.count, sizeof(struct placement));
    for (size_t i = 0; i < aggregate->tallies.count; i++) {
        const struct tally *tally = &aggregate->tallies.items[i];
        if (aggregate_in_view(aggregate, tally, builder->shape.view))
            leaves[i] =
                add_stack(builder, add_stack(builder, 0, roots[tally->origin]), tally->stack);
    }
    free(builder->placements);
    stack_index_deinit(&builder->node_index);
    VECTOR_DEINIT(&builder->path);
}

static int compare_siblings(const void *one, const void *other, void *context)
{
    const struct builder *builder = context;
    const struct stack_node *left = &builder->nodes.items[*(const uint32_t *)one];
    const struct stack_node *right = &builder->nodes.items[*(const uint32_t *)other];
    if (left->parent != right->parent)
        return left->parent < right->parent ? -1 : 1;
    return frame_merger_compare(&builder->merger, left->frame, right->frame);
}

/* A node's place is its parent's, plus one, plus the sizes of its earlier siblings. */
static void put_in_order(struct builder *builder, struct call_tree *tree)
{
    const struct stack_node *nodes = builder->nodes.items;
    size_t count = builder->nodes.count;
    SCOPED_FREE uint32_t *sorted = heap_allocate(count, sizeof *sorted);
    SCOPED_FREE uint32_t *places = heap_allocate(count, sizeof *places); /* Sizes, until placed. */
    for (uint32_t node = (uint32_t)count - 1; node > 0; node--) {
        sorted[node] = node;
        places[nodes[node].parent] += ++places[node];
    }
    qsort_r(sorted + 1, count - 1, sizeof *sorted, compare_siblings, builder);

    VECTOR_EXTEND(&tree->nodes, count);
    places[0] = 0;
    for (uint32_t i = 1, next = 0; i < count; i++) {
        uint32_t node = sorted[i];
        uint32_t parent = nodes[node].parent;
        if (i == 1 || parent != nodes[sorted[i - 1]].parent)
            next = places[parent] + 1;
        uint32_t size = places[node];
        uint32_t depth = tree->nodes.items[places[parent]].depth + 1;
        tree->nodes.items[next] = (struct call_node){nodes[node].frame, depth};
        tree->depth = MAX(tree->depth, depth);
        places[node] = next;
        next += size;
    }
    for (size_t i = 0; i < builder->aggregate->tallies.count; i++)
        tree->leaves[i] = places[tree->leaves[i]];
}

void call_tree_build(struct call_tree *tree, struct aggregate *aggregate,
                     struct call_tree_shape shape)
{
    struct builder builder = {
        .aggregate = aggregate,
        .shape = shape,
        .merger = {&aggregate->tables, shape.lines, shape.full_filenames},
    };
    VECTOR_EXTEND(&builder.nodes, 1);
    *tree = (struct call_tree){.leaves = heap_allocate(aggregate->tallies.count, sizeof(uint32_t))};
    add_tallies(&builder, tree->leaves);
    put_in_order(&builder, tree);
    VECTOR_DEINIT(&builder.nodes);
    frame_merger_deinit(&builder.merger);
}

void call_tree_deinit(struct call_tree *tree)
{
    VECTOR_DEINIT(&tree->nodes);
    free(tree->leaves);
    *tree = (struct call_tree){0};
}

uint64_t *call_tree_count(const struct call_tree *tree, const struct aggregate *aggregate,
                          struct view view)
{
    uint64_t *counts = heap_allocate(tree->nodes.count, sizeof *counts);
    for (size_t i = 0; i < aggregate->tallies.count; i++) {
        const struct tally *tally = &aggregate->tallies.items[i];
        if (tree->leaves[i] && aggregate_in_view(aggregate, tally, view))
            counts[tree->leaves[i]] += tally->count;
    }
    return counts;
}

void call_tree_accumulate(const struct call_tree *tree, uint64_t *counts)
{
    /* By depth: the totals of the siblings passed so far, going backwards. */
    SCOPED_FREE uint64_t *pending = heap_allocate((size_t)tree->depth + 2, sizeof *pending);
    for (size_t node = tree->nodes.count; node-- > 0;) {
        uint32_t depth = tree->nodes.items[node].depth;
        counts[node] += pending[depth + 1];
        pending[depth + 1] = 0;
        pending[depth] += counts[node];
    }
}

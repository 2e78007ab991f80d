#include "profile/stack_index.h"

#include "base/heap.h"

void stack_index_deinit(struct stack_index *index)
{
    free(index->slots);
    *index = (struct stack_index){0};
}

static uint32_t *find_slot(const struct stack_index *index, const struct stack_node *nodes,
                           struct stack_node node)
{
    uint64_t hash = (node.parent * 0xff51afd7ed558ccdULL + node.frame) * 0x9e3779b97f4a7c15ULL;
    for (size_t at = hash >> 32;; at++) {
        uint32_t *slot = &index->slots[at & (index->capacity - 1)];
        if (!*slot || (nodes[*slot].parent == node.parent && nodes[*slot].frame == node.frame))
            return slot;
    }
}

static bool is_crowded(const struct stack_index *index)
{
    return index->used * 4 >= index->capacity * 3;
}

/* The old slots are not needed, so they are never in memory beside the new. */
static void rebuild(struct stack_index *index, const struct stack_node *nodes, size_t count)
{
    free(index->slots);
    index->used = 0;
    for (uint32_t id = 1; id < count; id++)
        index->used += nodes[id].parent + 1 != id;
    for (index->capacity = 16; is_crowded(index);)
        index->capacity *= 2;
    index->slots = heap_allocate(index->capacity, sizeof *index->slots);
    for (uint32_t id = 1; id < count; id++)
        if (nodes[id].parent + 1 != id)
            *find_slot(index, nodes, nodes[id]) = id;
}

uint32_t stack_index_intern(struct stack_index *index, const struct stack_node *nodes, size_t count,
                            struct stack_node node)
{
    /* Most nodes come straight after their parents, where they are found without a slot. */
    uint32_t next = node.parent + 1;
    if (next == count ||
        (next < count && nodes[next].parent == node.parent && nodes[next].frame == node.frame))
        return next;
    if (is_crowded(index))
        rebuild(index, nodes, count);
    uint32_t *slot = find_slot(index, nodes, node);
    if (!*slot) {
        *slot = (uint32_t)count;
        index->used++;
    }
    return *slot;
}

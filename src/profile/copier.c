#include "profile/copier.h"

void copier_deinit(struct copier *copier)
{
    VECTOR_DEINIT(&copier->stacks);
    VECTOR_DEINIT(&copier->labels);
    VECTOR_DEINIT(&copier->path);
}

string_id copier_string(struct copier *copier, string_id string)
{
    return tables_add_string(copier->to, tables_string(copier->from, string));
}

static frame_id copy_frame(struct copier *copier, frame_id id)
{
    struct frame frame = copier->from->frames.items[id];
    string_id *strings[] = {&frame.name, &frame.file, &frame.short_file, &frame.module};
    for (size_t i = 0; i < ARRAY_LENGTH(strings); i++)
        *strings[i] = copier_string(copier, *strings[i]);
    return tables_add_frame(copier->to, frame);
}

stack_id copier_stack(struct copier *copier, stack_id stack)
{
    const struct stack_node *nodes = copier->from->stacks.items;
    VECTOR_EXTEND(&copier->stacks, copier->from->stacks.count);
    stack_id *copies = copier->stacks.items;
    for (; stack && !copies[stack]; stack = nodes[stack].parent)
        VECTOR_PUSH(&copier->path, stack);
    while (copier->path.count) {
        stack = copier->path.items[--copier->path.count];
        copies[stack] = tables_add_stack(copier->to, copies[nodes[stack].parent],
                                         copy_frame(copier, nodes[stack].frame));
    }
    return copies[stack];
}

labels_id copier_labels(struct copier *copier, labels_id labels)
{
    const struct label_node *nodes = copier->from->labels.items;
    VECTOR_EXTEND(&copier->labels, copier->from->labels.count);
    labels_id *copies = copier->labels.items;
    for (; labels && !copies[labels]; labels = nodes[labels].parent)
        VECTOR_PUSH(&copier->path, labels);
    while (copier->path.count) {
        labels = copier->path.items[--copier->path.count];
        copies[labels] = tables_add_label(copier->to, copies[nodes[labels].parent],
                                          tables_string(copier->from, nodes[labels].key),
                                          tables_string(copier->from, nodes[labels].value));
    }
    return copies[labels];
}

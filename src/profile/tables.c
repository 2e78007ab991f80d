#include "profile/tables.h"

#include <inttypes.h>
#include <xxhash.h>

#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"

void tables_init(struct tables *tables)
{
    *tables = (struct tables){0};
    VECTOR_PUSH(&tables->strings, heap_copy_string(""));
    VECTOR_EXTEND(&tables->frames, 1);
    VECTOR_EXTEND(&tables->stacks, 1);
    VECTOR_EXTEND(&tables->labels, 1);
}

void tables_deinit(struct tables *tables)
{
    VECTOR_EACH (string, &tables->strings)
        free(*string);
    VECTOR_DEINIT(&tables->strings);
    VECTOR_DEINIT(&tables->frames);
    VECTOR_DEINIT(&tables->stacks);
    VECTOR_DEINIT(&tables->labels);
    map_deinit(&tables->string_index);
    map_deinit(&tables->frame_index);
    stack_index_deinit(&tables->stack_index);
    map_deinit(&tables->label_index);
}

size_t tables_size(const struct tables *tables)
{
    const size_t index_entry = 24;
    const size_t allocation = 24;
    return tables->string_bytes + tables->strings.count * (allocation + index_entry) +
           tables->frames.count * (sizeof(struct frame) + index_entry) +
           tables->stacks.count * (sizeof(struct stack_node) + 2 * sizeof(stack_id)) +
           tables->labels.count * (sizeof(struct label_node) + index_entry);
}

/*
 * The indexes are keyed by a hash of the contents. Should two contents share one, the later moves
 * on to the next key.
 */

static string_id add_valid_string(struct tables *tables, const char *bytes, size_t length)
{
    uint64_t key = XXH3_64bits(bytes, length);
    for (string_id id; (id = map_get(&tables->string_index, key)); key++) {
        const char *known = tables->strings.items[id];
        if (strncmp(known, bytes, length) == 0 && known[length] == '\0')
            return id;
    }
    string_id id = (string_id)tables->strings.count;
    VECTOR_PUSH(&tables->strings, memcpy(heap_allocate(length + 1, 1), bytes, length));
    tables->string_bytes += length;
    map_set(&tables->string_index, key, id);
    return id;
}

string_id tables_add_bytes(struct tables *tables, const char *bytes, size_t length)
{
    if (!length)
        return 0;
    if (text_is_valid(bytes, length))
        return add_valid_string(tables, bytes, length);
    SCOPED(buffer_deinit) struct buffer repaired = {0};
    text_add_valid(&repaired, bytes, length);
    return add_valid_string(tables, repaired.data, repaired.length);
}

string_id tables_add_string(struct tables *tables, const char *text)
{
    return tables_add_bytes(tables, text, strlen(text));
}

/* Finds `item` among fixed-size `items`, or gives it the id `count` for the caller to append. */
static uint32_t find_or_index(struct map *index, const void *items, size_t count, const void *item,
                              size_t size)
{
    if (memcmp(items, item, size) == 0)
        return 0;
    uint64_t key = XXH3_64bits(item, size);
    for (uint32_t id; (id = map_get(index, key)); key++)
        if (memcmp((const char *)items + id * size, item, size) == 0)
            return id;
    map_set(index, key, (uint32_t)count);
    return (uint32_t)count;
}

frame_id tables_add_frame(struct tables *tables, struct frame frame)
{
    frame_id id = find_or_index(&tables->frame_index, tables->frames.items, tables->frames.count,
                                &frame, sizeof frame);
    if (id == tables->frames.count)
        VECTOR_PUSH(&tables->frames, frame);
    return id;
}

frame_id tables_add_marker(struct tables *tables, const char *name)
{
    return tables_add_frame(
        tables, (struct frame){.name = tables_add_string(tables, name), .kind = FRAME_MARKER});
}

stack_id tables_add_stack(struct tables *tables, stack_id parent, frame_id frame)
{
    struct stack_node node = {parent, frame};
    stack_id id =
        stack_index_intern(&tables->stack_index, tables->stacks.items, tables->stacks.count, node);
    if (id == tables->stacks.count)
        VECTOR_PUSH(&tables->stacks, node);
    return id;
}

labels_id tables_add_label_node(struct tables *tables, struct label_node node)
{
    labels_id id = find_or_index(&tables->label_index, tables->labels.items, tables->labels.count,
                                 &node, sizeof node);
    if (id == tables->labels.count)
        VECTOR_PUSH(&tables->labels, node);
    return id;
}

labels_id tables_add_label(struct tables *tables, labels_id parent, const char *key,
                           const char *value)
{
    string_id key_id = tables_add_string(tables, key);
    string_id value_id = tables_add_string(tables, value);
    return tables_add_label_node(tables, (struct label_node){parent, key_id, value_id});
}

labels_id tables_add_number_label(struct tables *tables, labels_id parent, const char *key,
                                  int64_t value)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, value);
    return tables_add_label(tables, parent, key, text);
}

const char *tables_string(const struct tables *tables, string_id string)
{
    return tables->strings.items[string];
}

const char *tables_label(const struct tables *tables, labels_id labels, const char *key)
{
    for (; labels; labels = tables->labels.items[labels].parent) {
        const struct label_node *node = &tables->labels.items[labels];
        if (strcmp(tables_string(tables, node->key), key) == 0)
            return tables_string(tables, node->value);
    }
    return NULL;
}

int64_t tables_number_label(const struct tables *tables, labels_id labels, const char *key,
                            int64_t fallback)
{
    const char *text = tables_label(tables, labels, key);
    int64_t value = 0;
    return text && text_to_integer(text, &value) ? value : fallback;
}

void tables_list_labels(const struct tables *tables, labels_id labels, struct label_list *list)
{
    list->all.count = 0;
    for (; labels; labels = tables->labels.items[labels].parent) {
        struct label_node node = tables->labels.items[labels];
        bool hidden = false;
        VECTOR_EACH (newer, &list->all)
            hidden |= newer->key == node.key;
        if (!hidden)
            VECTOR_PUSH(&list->all, node);
    }
    struct label_node *items = list->all.items;
    for (size_t low = 0, high = list->all.count; low + 1 < high; low++, high--) {
        struct label_node newer = items[low];
        items[low] = items[high - 1];
        items[high - 1] = newer;
    }
}

void label_list_deinit(struct label_list *list)
{
    VECTOR_DEINIT(&list->all);
}

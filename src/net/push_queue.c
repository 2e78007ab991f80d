#include "net/push_queue.h"

#include "base/heap.h"

const char *push_drop_name(enum push_drop reason)
{
    static const char *const names[DROP_REASONS] = {
        [DROP_QUEUE_FULL] = "queue_full",
        [DROP_TOO_OLD] = "too_old",
        [DROP_REJECTED] = "rejected",
        [DROP_AT_EXIT] = "exit",
    };
    return names[reason];
}

static size_t room_for(size_t length)
{
    return sizeof(struct push_item) + length;
}

/* The first, if `before` is NULL. */
static void remove_after(struct push_queue *queue, struct push_item *before)
{
    struct push_item **link = before ? &before->next : &queue->first;
    struct push_item *item = *link;
    *link = item->next;
    if (queue->last == item)
        queue->last = before;
    queue->count--;
    queue->size -= room_for(item->length);
    free(item);
}

static struct push_item *oldest_waiting(const struct push_queue *queue)
{
    return queue->is_sending ? queue->first->next : queue->first;
}

static void drop_oldest_waiting(struct push_queue *queue, enum push_drop reason)
{
    remove_after(queue, queue->is_sending ? queue->first : NULL);
    queue->dropped[reason]++;
}

void push_queue_add(struct push_queue *queue, const char *body, size_t length, uint64_t born)
{
    size_t fixed = queue->is_sending ? room_for(queue->first->length) : 0;
    if (fixed + room_for(length) > queue->size_limit) {
        queue->dropped[DROP_QUEUE_FULL]++;
        return;
    }
    while (queue->size + room_for(length) > queue->size_limit)
        drop_oldest_waiting(queue, DROP_QUEUE_FULL);
    struct push_item *item = heap_allocate(1, room_for(length));
    item->born = born;
    item->length = length;
    memcpy(item->body, body, length);
    *(queue->last ? &queue->last->next : &queue->first) = item;
    queue->last = item;
    queue->count++;
    queue->size += room_for(length);
}

void push_queue_expire(struct push_queue *queue, uint64_t now)
{
    while (oldest_waiting(queue) && now - oldest_waiting(queue)->born > queue->age_limit)
        drop_oldest_waiting(queue, DROP_TOO_OLD);
}

void push_queue_pop(struct push_queue *queue)
{
    queue->is_sending = false;
    remove_after(queue, NULL);
}

void push_queue_drop(struct push_queue *queue, enum push_drop reason)
{
    push_queue_pop(queue);
    queue->dropped[reason]++;
}

#include "base/vector.h"

#include "base/heap.h"

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
{
    *capacity = MAX(wanted, MAX(*capacity + *capacity / 2, 8));
    return heap_resize(items, *capacity, item_size);
}

void vector_extend(void *items, size_t *count, size_t wanted, size_t item_size)
{
    if (wanted <= *count)
        return;
    memset((char *)items + *count * item_size, 0, (wanted - *count) * item_size);
    *count = wanted;
}

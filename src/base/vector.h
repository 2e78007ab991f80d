/* A growable array of any type. All zeroes is an empty one. Growing moves the items. */
#pragma once

#include "base/common.h"

#define VECTOR(type)                                                                               \
    struct {                                                                                       \
        type *items;                                                                               \
        size_t count;                                                                              \
        size_t capacity;                                                                           \
    }

#define VECTOR_RESERVE(vector, wanted)                                                             \
    ((size_t)(wanted) > (vector)->capacity                                                         \
         ? (void)((vector)->items = vector_grow((vector)->items, &(vector)->capacity, (wanted),    \
                                                sizeof(__typeof__(*(vector)->items))))             \
         : (void)0)

#define VECTOR_PUSH(vector, ...)                                                                   \
    (VECTOR_RESERVE(vector, (vector)->count + 1),                                                  \
     (void)((vector)->items[(vector)->count] = (__VA_ARGS__)), (void)(vector)->count++)

/* Adds zeroed items until there are at least `wanted`. */
#define VECTOR_EXTEND(vector, wanted)                                                              \
    (VECTOR_RESERVE(vector, wanted), vector_extend((vector)->items, &(vector)->count, (wanted),    \
                                                   sizeof(__typeof__(*(vector)->items))))

/* Declares `item` as a pointer to each item in turn. The vector must not grow meanwhile. */
#define VECTOR_EACH(item, vector)                                                                  \
    for (__typeof__(*(vector)->items) *item = (vector)->items;                                     \
         (item) && (item) < (vector)->items + (vector)->count; (item)++)

#define VECTOR_DEINIT(vector)                                                                      \
    (free((vector)->items), (vector)->items = NULL,                                                \
     (void)((vector)->count = (vector)->capacity = 0))

void *vector_grow(void *items, size_t *capacity, size_t wanted, size_t item_size)
    __attribute__((returns_nonnull));
void vector_extend(void *items, size_t *count, size_t wanted, size_t item_size);

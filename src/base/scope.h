/* Scope guards: the variable is released when it goes out of scope, so initialise it at once. */
#pragma once

#include "base/common.h"

#define SCOPED(release) __attribute__((cleanup(release)))
#define SCOPED_FREE SCOPED(scope_free)   /* A pointer from malloc, or NULL. */
#define SCOPED_CLOSE SCOPED(scope_close) /* A descriptor, or -1. */

void scope_free(void *address_of_pointer);

/* Closes the descriptor if it is open and sets it to -1. errno is kept. */
void scope_close(int *descriptor);

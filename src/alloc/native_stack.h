/* The calling thread's native frames, by the unwinder that the recorder has too. */
#pragma once

#include "alloc/library.h"

/* Under the lock: makes the ring's native stack this thread's, without our own frames. */
bool native_stack_write(void);

/* For a new ring. */
void native_stack_reset(void);

/* Copies the native stack of a thread that stands still. The caller proves that it did. */
#pragma once

#include "capture/capture.h"

/* Into the capture's `native`, whose registers are set. */
void stack_copy(struct capture *capture);

/* Sets the two registers that the kernel shows of a sleeping thread first. */
void stack_copy_sleeper(struct capture *capture);

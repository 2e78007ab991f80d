/* Stacks as an OOM case holds them: the Python frames if there are any, and else the native ones.
 */
#pragma once

#include "memory/holder.h"

/* Without the kernel's frames at its leaf. */
stack_id stack_without_kernel(const struct tables *tables, stack_id stack);

/* As far as its innermost Python or Java frame, or 0. */
stack_id stack_interpreted_part(const struct tables *tables, stack_id stack);

/* To be freed. NULL for an empty stack. */
char *stack_text(const struct tables *tables, stack_id stack);

/* The text, which stays the kept stack's, or NULL. Call it before the tables are emptied too. */
const char *kept_stack_text(struct kept_stack *kept, const struct tables *tables);

/* The part of both from the root on. A function that they are in at different lines has no line. */
stack_id stack_common_part(struct tables *tables, stack_id one, stack_id other);

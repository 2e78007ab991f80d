/* A ring's current stack, and its name in the recording. */
#pragma once

#include "base/reader.h"
#include "recorder/subject.h"

struct alloc_stack;

/* `tables` must outlive it. */
struct alloc_stack *alloc_stack_create(struct tables *tables);
void alloc_stack_destroy(struct alloc_stack *stack);

/* Each takes a record's operand and what follows that, and fails if it makes no sense. */
MUST_CHECK bool alloc_stack_set_runtime(struct alloc_stack *stack, uint64_t operand,
                                        struct reader record);
MUST_CHECK bool alloc_stack_add_code(struct alloc_stack *stack, struct reader record);
MUST_CHECK bool alloc_stack_change_python(struct alloc_stack *stack, uint64_t operand,
                                          struct reader record);
MUST_CHECK bool alloc_stack_change_native(struct alloc_stack *stack, uint64_t operand,
                                          struct reader record);

/* Native frames are named through `subject`. Where that is NULL, they are marked as missing. */
stack_id alloc_stack_name(struct alloc_stack *stack, struct subject *subject, bool shows_plumbing);

/* Call when the tables have been emptied. */
void alloc_stack_forget_names(struct alloc_stack *stack);

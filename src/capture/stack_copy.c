#include "capture/stack_copy.h"

enum {
    STACK_LIMIT = 256 << 10,
    KERNEL_STACK_LIMIT = 8 << 10,
    /* A function that calls nothing may save registers this far below the stack pointer. */
    RED_ZONE = 128,
};

void stack_copy(struct capture *capture)
{
    struct native_copy *copy = capture->native;
    uint64_t start = copy->registers.values[REGISTER_SP] - RED_ZONE;
    size_t length =
        capture->stack_top > start ? MIN(capture->stack_top - start, STACK_LIMIT) : STACK_LIMIT;
    buffer_truncate(&copy->stack, 0);
    char *room = buffer_extend(&copy->stack, length);
    size_t copied = memory_read_some(capture->runtime->memory, start, room, length);
    /* A stack that has just grown can end within the red zone. */
    if (!copied && length > RED_ZONE) {
        start += MIN(MEMORY_PAGE - start % MEMORY_PAGE, RED_ZONE);
        copied = memory_read_some(capture->runtime->memory, start, room, length);
    }
    buffer_truncate(&copy->stack, copied);
    copy->stack_address = start;
    copy->is_taken = true;
}

void stack_copy_sleeper(struct capture *capture)
{
    struct registers *registers = &capture->native->registers;
    uint64_t pointer = 0;
    *registers = (struct registers){0};
    if (!thread_read_place(capture->thread, &pointer, &registers->pc))
        return;
    registers_set(registers, REGISTER_SP, pointer);
    if (capture->kernel_stack) {
        char path[48];
        snprintf(path, sizeof path, "task/%d/stack", capture->thread->tid);
        process_load(capture->thread->process, path, KERNEL_STACK_LIMIT, capture->kernel_stack);
    }
    stack_copy(capture);
}

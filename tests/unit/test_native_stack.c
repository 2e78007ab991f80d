/* A fork of ours stands in for the job, since our own stack fits its code. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "runtime/native/native_stack.h"
#include "unit.h"

enum {
    COPY_SIZE = 64 * 1024,
    FRAME_LIMIT = 32,
};

/* As a sleeper would show it, on returning from this call. */
__attribute__((noinline)) static pid_t fork_and_mark(struct native_copy *copy)
{
    copy->registers.pc = (uintptr_t)__builtin_return_address(0);
    copy->stack_address = (uintptr_t)__builtin_dwarf_cfa();
    registers_set(&copy->registers, REGISTER_SP, copy->stack_address);
    pid_t child = fork();
    if (child)
        return child;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;)
        pause();
}

static size_t name_all(struct native_context *context, struct address_space *space,
                       const struct native_copy *copy, frame_id *frames)
{
    struct native_stack stack = native_unwind(context, space, copy);
    assert_true(stack.is_whole);
    assert_in_range(stack.count, 4, FRAME_LIMIT);
    for (size_t i = 0; i < stack.count; i++)
        frames[i] = native_name(context, space, stack.frames[i].address).frames[0];
    return stack.count;
}

TEST(a_copy_outlives_its_process)
{
    struct native_copy copy = {.is_taken = true};
    pid_t child = fork_and_mark(&copy);
    struct error error;
    struct process process;
    bool is_open = process_init(&process, child, &error) && process_open_memory(&process, &error);
    char *room = buffer_extend(&copy.stack, COPY_SIZE);
    buffer_truncate(&copy.stack,
                    memory_read_some(&process.memory, copy.stack_address, room, COPY_SIZE));

    struct tables tables;
    tables_init(&tables);
    struct native_context *context = native_context_create(&tables);
    struct address_space space = {&process};
    frame_id before[FRAME_LIMIT];
    frame_id after[FRAME_LIMIT] = {0};
    size_t count = is_open ? name_all(context, &space, &copy, before) : 0;
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    /* Until the last check of its modules no longer counts. */
    usleep(1000);

    assert_int_equal(name_all(context, &space, &copy, after), count);
    assert_memory_equal(before, after, count * sizeof *before);
    assert_string_equal(tables_string(&tables, tables.frames.items[after[0]].name), __func__);
    address_space_deinit(&space);
    native_context_destroy(context);
    tables_deinit(&tables);
    process_deinit(&process);
    buffer_deinit(&copy.stack);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_copy_outlives_its_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "memory/holder.h"

#include "base/heap.h"
#include "base/scope.h"

struct holder *holder_create(const struct process *process, const char *command, uint64_t now)
{
    struct holder *holder = heap_allocate(1, sizeof *holder);
    *holder = (struct holder){.pid = process->pid,
                              .command = heap_copy_string(command),
                              .process = process,
                              .exit_watch = -1,
                              .born = now,
                              .last_moved = now};
    return holder;
}

void holder_adopt(struct holder *holder, const struct process *process)
{
    if (holder->own_process)
        process_deinit(holder->own_process);
    free(holder->own_process);
    holder->own_process = NULL;
    holder->process = process;
}

void holder_end(struct holder *holder, uint64_t now)
{
    holder_adopt(holder, NULL);
    holder->ended = now;
    scope_close(&holder->exit_watch);
}

void holder_destroy(struct holder *holder, struct gains *gains)
{
    gains_forget_holder(gains, holder);
    holder_end(holder, 0);
    VECTOR_EACH (site, &holder->sites) {
        free((*site)->text);
        free(*site);
    }
    VECTOR_DEINIT(&holder->sites);
    VECTOR_DEINIT(&holder->touches);
    free(holder->command);
    free(holder->last.text);
    free(holder->origin.text);
    free(holder->guess.text);
    free(holder);
}

void holder_change_heap(struct holder *holder, struct gains *gains, int64_t change, bool is_gain,
                        uint64_t now)
{
    change = MAX(change, -holder->heap);
    holder->heap += change;
    holder->copied = MIN(holder->copied, holder->heap);
    if (change < 0)
        gains_release(gains, holder, GAIN_HEAP, -change);
    else if (is_gain)
        gains_add(gains, (struct gain){now, change, holder, .kind = GAIN_HEAP});
}

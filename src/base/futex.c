#include "base/futex.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

void futex_wait_while(atomic_uint *word, unsigned value, uint64_t deadline)
{
    struct timespec time = clock_timespec(deadline);
    while (atomic_load(word) == value)
        if (syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, value,
                    deadline == NO_DEADLINE ? NULL : &time, NULL, FUTEX_BITSET_MATCH_ANY) != 0 &&
            errno == ETIMEDOUT)
            return;
}

void futex_wake(atomic_uint *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

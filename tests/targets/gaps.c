/*
 * Frames that unwind tables do not cover, or not with the registers that a sleeper shows.
 *
 * gaps WAY spin|sleep
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define WHOLE __attribute__((noinline, noclone, used))
#define AFTER() __asm__ volatile("" ::: "memory")

static volatile int spins, released, size = 200;
static volatile long result;
static char text[1 << 16];

/* The C library's `syscall` saves no register, so nothing below a caller has its frame pointer. */
#define STAY()                                                                                     \
    for (puts("ready"), fflush(stdout); !released;)                                                \
    result = spins ? (long)strlen(text + released) : syscall(SYS_ppoll, 0, 0, 0, 0, 0)

WHOLE void fixed(void)
{
    volatile char room[200];
    room[0] = 0;
    STAY();
    room[1] = room[0];
}

WHOLE void gone(int depth) /* NOLINT(misc-no-recursion) */
{
    if (depth)
        gone(depth - 1);
    AFTER();
}

/* Its room is full of the return addresses of calls that are over, and those lead to the root. */
WHOLE void varying(void)
{
    volatile char *room = __builtin_alloca((size_t)size);
    room[0] = 0;
    STAY();
    room[1] = room[0];
}

WHOLE void after_others(void)
{
    gone(40);
    varying();
    AFTER();
}

static WHOLE void handler(int number)
{
    (void)number;
    fixed();
    AFTER();
}

WHOLE void interrupted(void)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = handler}, NULL);
    raise(SIGUSR1);
    AFTER();
}

static WHOLE int compare(const void *one, const void *other)
{
    fixed();
    return one < other;
}

WHOLE void sorting(void)
{
    qsort(text, 2, 1, compare);
    AFTER();
}

static WHOLE void *worker(void *unused)
{
    fixed();
    AFTER();
    return unused;
}

WHOLE void threaded(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL);
}

int main(int count, char **words)
{
    if (count != 3)
        return 2;
    memset(text, 'a', sizeof text - 1);
    spins = strcmp(words[2], "spin") == 0;
    if (strcmp(words[1], "fixed") == 0)
        fixed();
    else if (strcmp(words[1], "after_others") == 0)
        after_others();
    else if (strcmp(words[1], "interrupted") == 0)
        interrupted();
    else if (strcmp(words[1], "sorting") == 0)
        sorting();
    else
        threaded();
    AFTER();
}

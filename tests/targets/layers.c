/* Native calls of known shapes, for layers.py. Each `stay` either spins or sleeps for ever. */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#ifndef STAY
#define STAY stay
#endif

/* Nothing is inlined, cloned or turned into a jump. */
#define WHOLE __attribute__((noinline, noclone, used))
#define AFTER() __asm__ volatile("" ::: "memory")

volatile int spins, released;

WHOLE void STAY(void)
{
#if defined(__x86_64__)
    /* The kernel does not show a sleeper's, and libffi's frames are found through it. */
    __asm__ volatile("" ::: "rbp");
#endif
    while (!released)
        if (!spins)
            sleep(100);
    released = 0;
}

WHOLE void middle(void (*next)(void))
{
    (next ? next : STAY)();
    AFTER();
}

WHOLE void outer(void (*next)(void))
{
    middle(next);
    AFTER();
}

/* Its frame is found through a register that its callees save. */
WHOLE void aligned(int size)
{
    __attribute__((aligned(64))) volatile char fixed[64];
    volatile char *varying = __builtin_alloca((size_t)size);
    varying[0] = fixed[0] = 1;
    outer(NULL);
    AFTER();
}

static WHOLE void handler(int number)
{
    (void)number;
    STAY();
    AFTER();
}

WHOLE void interrupted(void)
{
    signal(SIGUSR1, handler);
    raise(SIGUSR1);
    AFTER();
}

WHOLE void tell_time(void)
{
    for (struct timespec now;;)
        clock_gettime(CLOCK_MONOTONIC, &now);
}

WHOLE void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char room[4096];
    room[0] = 0;
    if (depth)
        descend(depth - 1);
    else
        STAY();
    room[1] = room[0];
}

WHOLE void trample(void)
{
    /* Over its own return address, and well into its callers' frames. */
    memset((char *)__builtin_frame_address(0) + sizeof(void *), 0x5a, 64);
    STAY();
    AFTER();
}

static WHOLE void *pool_worker(void *unused)
{
    prctl(PR_SET_NAME, "pool");
    outer(NULL);
    return unused;
}

WHOLE void start_pool(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, pool_worker, NULL);
}

static void *call_back(void *callback)
{
    for (;;) {
        ((void (*)(void))callback)();
        for (volatile int turn = 0; turn < 100000; turn++)
            continue;
    }
    return NULL;
}

/* Its thread gets a new Python state for each call. */
WHOLE void start_calling_back(void *callback)
{
    pthread_t thread;
    pthread_create(&thread, NULL, call_back, callback);
}

/* A loop that crosses a cache line is slower, which would change their shares. */
__attribute__((aligned(64))) WHOLE void leaf_a(void)
{
    for (volatile int turn = 0; turn < 1000; turn++)
        continue;
}

__attribute__((aligned(64))) WHOLE void leaf_b(void)
{
    for (volatile int turn = 0; turn < 1001; turn++)
        continue;
}

int main(int count, char **words)
{
    spins = count > 1 && strcmp(words[1], "spin") == 0;
    puts("ready");
    fflush(stdout);
    outer(NULL);
    AFTER();
}

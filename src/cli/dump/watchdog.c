#include "cli/dump/watchdog.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/futex.h"
#include "cli/message.h"

/* Longer than the wait for a Python that is just starting. */
#define PATIENCE_SECONDS 7

enum {
    STACK_SIZE = 128 << 10
};

static pthread_t watchdog;
static bool started;
static atomic_uint watching, stopping;
static atomic_uint meals;

/* It counts naps rather than time, so that our being stopped for a while does not set it off. */
static void *watch(void *unused)
{
    /* While two threads share a table of descriptors, each growth of it waits for milliseconds. */
    unshare(CLONE_FILES);
    atomic_store(&watching, 1);
    futex_wake(&watching);

    unsigned eaten = 0;
    for (int hungry = 0; hungry < PATIENCE_SECONDS; hungry++) {
        futex_wait_while(&stopping, 0, clock_now() + SECOND);
        if (atomic_load(&stopping))
            return unused;
        unsigned served = atomic_load(&meals);
        if (served != eaten)
            hungry = 0;
        eaten = served;
    }
    message_print("gave up after a read was blocked for several seconds: the job's memory or files "
                  "may be waiting for a disk, a network file system, a device or swap; see "
                  "/proc/PID/task/*/stack and dmesg");
    _exit(EXIT_FAILED);
}

void dump_watchdog_start(void)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    started = pthread_create(&watchdog, &attributes, watch, NULL) == 0;
    pthread_attr_destroy(&attributes);
    if (started)
        futex_wait_while(&watching, 0, NO_DEADLINE);
}

void dump_watchdog_feed(void)
{
    atomic_fetch_add(&meals, 1);
}

void dump_watchdog_stop(void)
{
    atomic_store(&stopping, 1);
    futex_wake(&stopping);
    if (started)
        pthread_join(watchdog, NULL);
    started = false;
}

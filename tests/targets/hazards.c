/* Allocates at the worst moments. As a program it does all at once; Python loads it for a part. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef ROUNDS
#define ROUNDS 150
#endif
#ifndef PERIOD
#define PERIOD 50 /* Microseconds. */
#endif

enum {
    SIZE = 1 << 18
};

void churn_for_ever(void);
void start_timer(void);
void stop_timer(void);
int handled_signals(void);

static atomic_int handled, is_timing;
static pthread_key_t key;

static void churn(void)
{
    errno = EDOM;
    void *volatile block = malloc(SIZE / 4);
    free(block);
    if (errno != EDOM)
        abort();
}

/* With mmap, since malloc itself may deadlock in a handler. */
static void on_signal(int number)
{
    (void)number;
    munmap(mmap(NULL, SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), SIZE);
    handled++;
    /* A timer that repeats by itself could leave a slow machine no time for anything else. */
    if (is_timing)
        setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, PERIOD}}, NULL);
}

void churn_for_ever(void)
{
    for (;;)
        churn();
}

void start_timer(void)
{
    is_timing = 1;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_RESTART}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = {0, PERIOD}}, NULL);
}

void stop_timer(void)
{
    is_timing = 0;
    signal(SIGALRM, SIG_IGN);
}

int handled_signals(void)
{
    return handled;
}

static void at_thread_exit(void *value)
{
    churn();
    free(value);
}

static void *brief(void *unused)
{
    pthread_setspecific(key, malloc(SIZE));
    return unused;
}

static void *busy(void *unused)
{
    for (;; pthread_testcancel())
        churn();
    return unused;
}

static void *loading(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        void *library = dlopen("libm.so.6", RTLD_NOW);
        if (!library || !dlsym(library, "cos") || dlclose(library))
            abort();
    }
    return unused;
}

/* The plain system call runs no handlers, so its child may not use malloc. */
static void fork_once(int plainly)
{
    pid_t child = plainly ? (pid_t)syscall(SYS_clone, SIGCHLD, 0L, 0L, 0L, 0L) : fork();
    if (!child) {
        plainly ? on_signal(0) : churn();
        _exit(0);
    }
    int status = 0;
    if (waitpid(child, &status, 0) != child || status)
        abort();
}

int main(void)
{
    pthread_t threads[3];
    pthread_key_create(&key, at_thread_exit);
    pthread_atfork(churn, churn, churn);
    start_timer();
    pthread_create(&threads[0], NULL, busy, NULL);
    pthread_create(&threads[1], NULL, loading, NULL);
    for (int round = 0; round < ROUNDS; round++) {
        pthread_create(&threads[2], NULL, brief, NULL);
        fork_once(round % 2);
        pthread_join(threads[2], NULL);
    }
    pthread_cancel(threads[0]);
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    stop_timer();
    puts("done");
    return 0;
}

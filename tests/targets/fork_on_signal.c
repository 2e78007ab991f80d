/* Preloaded, it forks at SIGUSR1: a fork that Python does not see, for a Python without ctypes. */
#include <signal.h>
#include <unistd.h>

static void fork_now(int number)
{
    (void)number;
    if (fork() < 0)
        _exit(1);
}

__attribute__((constructor)) static void install(void)
{
    signal(SIGUSR1, fork_now);
}

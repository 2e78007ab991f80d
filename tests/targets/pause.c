// The first process of a pod. Like Kubernetes' own, it only collects orphans.
#include <signal.h>
#include <unistd.h>

static void leave(int number)
{
    (void)number;
    _exit(0);
}

int main(void)
{
    signal(SIGCHLD, SIG_IGN);
    signal(SIGTERM, leave);
    for (;;)
        pause();
}

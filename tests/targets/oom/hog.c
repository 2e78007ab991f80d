/* hog HOW STEP_KIB: takes memory as fast as it can. HOW is malloc, huge, populate or pipes. */
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void *volatile kept;

__attribute__((noinline)) static void take_heap(size_t step)
{
    char *block = malloc(step);
    if (block)
        memset(block, 1, step);
    kept = block;
}

__attribute__((noinline)) static void take_huge_pages(size_t step)
{
    step += 8 << 20;
    char *block = mmap(NULL, step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(block, step, MADV_HUGEPAGE);
    for (size_t at = 0; block != MAP_FAILED && at < step; at += 4096)
        block[at] = 1;
}

__attribute__((noinline)) static void take_populated(size_t step)
{
    kept =
        mmap(NULL, step, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
}

__attribute__((noinline)) static void take_pipes(size_t step)
{
    (void)step;
    static char filling[1 << 20];
    int ends[2];
    if (pipe2(ends, O_NONBLOCK) != 0 || fcntl(ends[1], F_SETPIPE_SZ, (int)sizeof filling) < 0 ||
        write(ends[1], filling, sizeof filling) < 0)
        exit(3);
    close(ends[1]);
}

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size_t step = strtoul(arguments[2], NULL, 10) << 10;
    void (*take)(size_t) = strcmp(arguments[1], "huge") == 0       ? take_huge_pages
                           : strcmp(arguments[1], "populate") == 0 ? take_populated
                           : strcmp(arguments[1], "pipes") == 0    ? take_pipes
                                                                   : take_heap;
    /* Should the limit be missing, this is no harm to the machine. */
    for (size_t taken = 0; taken < (size_t)1 << 30; taken += step)
        take(step);
    return 0;
}

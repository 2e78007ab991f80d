/*
 * Spins in functions that it has copied into the unused end of its vDSO. They have frames, as the
 * vDSOs of later kernels do, and no unwind table.
 */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <unistd.h>

#define GRAFTED __attribute__((noinline, noipa, section("graft")))

extern const char graft_start[] __asm__("__start_graft"), graft_end[] __asm__("__stop_graft");

static GRAFTED int leaf(int turns)
{
    volatile int room[40];
    for (room[0] = 0; room[0] < turns;)
        room[0]++;
    return room[0];
}

static GRAFTED int large(int turns)
{
    volatile int room[200];
    room[1] = leaf(turns);
    return turns & 1 ? room[1] : leaf(room[1]) + turns;
}

static GRAFTED int early(int turns)
{
    return turns ? large(turns) + large(turns + 1) + turns : 0;
}

int main(void)
{
    size_t size = (uintptr_t)graft_end - (uintptr_t)graft_start;
    uintptr_t place = getauxval(AT_SYSINFO_EHDR) + 4096 - size;
    if (pwrite(open("/proc/self/mem", O_WRONLY), graft_start, size, (off_t)place) != (ssize_t)size)
        return 1;
    int (*copy)(int) = (int (*)(int))(place + (uintptr_t)early - (uintptr_t)graft_start);
    puts("ready");
    fflush(stdout);
    for (int turns = 0;; turns++)
        copy(turns % 3);
}

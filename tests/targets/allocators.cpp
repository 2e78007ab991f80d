// Calls each allocator from a function of its own, which leaves as many MiB as its name ends with.
#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <poll.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <new>
#include <thread>

#define SITE(name) extern "C" __attribute__((noinline)) void name()

const size_t MIB = 1 << 20;
void *volatile kept;

struct alignas(4096) Aligned {
    char bytes[10 * MIB];
};

static char *map(size_t size, int flags = 0, void *wish = nullptr)
{
    return static_cast<char *>(
        mmap(wish, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0));
}

SITE(by_malloc_1) { kept = malloc(MIB); }
SITE(by_calloc_2) { kept = calloc(2, MIB); }
SITE(by_realloc_3) { kept = realloc(kept = malloc(MIB), 3 * MIB); }
SITE(by_posix_memalign_4) { kept = (void *)(long)posix_memalign((void **)&kept, 64, 4 * MIB); }
SITE(by_aligned_alloc_5) { kept = aligned_alloc(4096, 5 * MIB); }
SITE(by_memalign_6) { kept = memalign(256, 6 * MIB); }
SITE(by_valloc_7) { kept = valloc(7 * MIB); }
SITE(by_new_8) { kept = new char[8 * MIB]; }
SITE(by_nothrow_new_9) { kept = new (std::nothrow) char[9 * MIB]; }
SITE(by_aligned_new_10) { kept = new Aligned; }
SITE(by_mmap_11) { kept = map(11 * MIB); }
SITE(by_mremap_12) { kept = mremap(map(MIB), MIB, 12 * MIB, MREMAP_MAYMOVE); }
SITE(by_reallocarray_13) { kept = reallocarray(nullptr, 13, MIB); }
SITE(in_thread_14) { kept = malloc(14 * MIB); }

SITE(cut_by_munmap_15)
{
    char *range = map(18 * MIB);
    munmap(range, MIB);
    munmap(range + 5 * MIB, MIB);
    kept = (void *)(long)munmap(range + 17 * MIB, MIB);
}

SITE(mapped_over_16) { kept = map(2 * MIB, MAP_FIXED, map(16 * MIB) + MIB); }

SITE(all_freed_0)
{
    free(kept = malloc(MIB));
    delete[] static_cast<char *>(kept = new char[MIB]);
    delete static_cast<Aligned *>(kept = new Aligned);
    munmap(kept = map(MIB), MIB);
    kept = malloc(~(size_t)kept >> 1);
}

SITE(file_0)
{
    void *range = mmap(nullptr, MIB, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    kept = mremap(range, MIB, 2 * MIB, MREMAP_MAYMOVE);
}

static void *library;

extern "C" void allocate() { kept = new char[17 * MIB]; }

SITE(in_plugin_17)
{
    reinterpret_cast<void (*)()>(dlsym(library, "allocate"))();
}

extern "C" __attribute__((noinline)) void greet() { kept = malloc(MIB); }

// It begins at a line of input, and ends with the input.
int main(int, char **arguments)
{
    for (pollfd input = {0, POLLIN, 0}; !poll(&input, 1, 50);)
        greet();
    try {
        kept = new char[~(size_t)kept >> 2];
    } catch (const std::bad_alloc &) {
        puts("refused");
    }
    for (auto site : {by_malloc_1, by_calloc_2, by_realloc_3, by_posix_memalign_4, by_aligned_alloc_5,
                      by_memalign_6, by_valloc_7, by_new_8, by_nothrow_new_9, by_aligned_new_10,
                      by_mmap_11, by_mremap_12, by_reallocarray_13, cut_by_munmap_15, mapped_over_16,
                      all_freed_0, file_0})
        site();
    std::thread(in_thread_14).join();
    library = dlopen(arguments[1], RTLD_LAZY);
    in_plugin_17();
    while (getchar() != EOF)
        continue;
    puts("done");
}

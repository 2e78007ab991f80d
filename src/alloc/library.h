/*
 * The library that is loaded into a job. It runs inside malloc, so it takes no lock but its own,
 * allocates only with mmap, and makes its system calls directly, which no signal can cancel. It
 * uses nothing that glibc 2.17 or musl lacks.
 *
 * Its state is guarded by one lock, which only a recorded allocation or free takes.
 */
#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include "alloc/format.h"

#define EXPORTED __attribute__((visibility("default")))
#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define INLINE static inline __attribute__((always_inline))

/* Where the library is preloaded, the hook takes the function's place under its name. */
#define INTERPOSE(name, hook) extern __typeof__(hook) name EXPORTED __attribute__((alias(#hook)))

/* Later versions of glibc have moved these from libdl to libc, under new versions. */
#if defined(__x86_64__)
#define OLDEST_VERSION(name) __asm__(".symver " #name ", " #name "@GLIBC_2.2.5")
#else
#define OLDEST_VERSION(name) __asm__(".symver " #name ", " #name "@GLIBC_2.17")
#endif
OLDEST_VERSION(dladdr);
OLDEST_VERSION(dlerror);
OLDEST_VERSION(dlopen);
OLDEST_VERSION(dlsym);

/* For a process that runs already: see docs/allocations.md. It returns 0 or an errno. */
EXPORTED int sidelight_alloc_start(const char *folder);
EXPORTED void sidelight_alloc_stop(void);

/* Each exported function ends up in pause(). The tests find lines by the comments. */
#include <unistd.h>

#ifndef HIDDEN
#define HIDDEN hidden
#endif

void entry(void);
void aliased(void);
void second_entry(void);

static volatile int turns;

static inline __attribute__((always_inline)) void innermost(void)
{
    while (++turns)
        pause(); /* innermost */
}

static inline __attribute__((always_inline)) void between(void)
{
    innermost(); /* between */
    turns++;
}

static __attribute__((noinline)) void HIDDEN(void)
{
    turns++;
    between(); /* hidden */
    turns++;
}

void entry(void)
{
    HIDDEN(); /* entry */
    turns++;
}

void second_entry(void)
{
    entry();
    turns++;
}

/* As a compiler names a copy of a function. */
static void copied(void) __asm__("copied.isra.0.cold");
static __attribute__((noinline)) void copied(void)
{
    entry();
    turns++;
}

void aliased(void)
{
    copied();
    turns++;
}

void __aliased(void) __attribute__((alias("aliased")));
void weak(void) __attribute__((weak, alias("aliased")));
static void own(void) __attribute__((used, alias("aliased")));

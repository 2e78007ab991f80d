/*
 * From 3.15, a shared libpython keeps the thread's state where only the loader can find it, and the
 * loader may allocate to do so. PYTHON builds a library that does the same. The program loads the
 * first as its Python, and the others so that the loader must move a thread's table of them.
 *
 * Usage: thread_locals LIBRARY...
 */
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(PYTHON)
void *PyGILState_GetThisThreadState(void);
int Py_IsFinalizing(void);
void Py_Initialize(void);

const unsigned long Py_Version = 0x030b00f0;
char PyCode_Type[4096], _PyRuntime[4096];
static _Thread_local void *volatile state;

void *PyGILState_GetThisThreadState(void)
{
    return state;
}

int Py_IsFinalizing(void)
{
    return 0;
}

void Py_Initialize(void)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_condattr_destroy(&attributes);
}
#elif defined(ALLOCATOR)
void *__libc_malloc(size_t size);

/* It always moves the block, and spoils the old one. */
void *realloc(void *block, size_t size)
{
    void *moved = __libc_malloc(size);
    size_t length = malloc_usable_size(block);
    if (block) {
        memcpy(moved, block, length < size ? length : size);
        memset(block, 0xa5, length);
    }
    return moved;
}
#else
static void *load(void *paths)
{
    for (char **path = paths; *path; path++) {
        void *library = dlopen(*path, RTLD_NOW);
        ((void (*)(void))dlsym(library, "Py_Initialize"))();
        if (((void *(*)(void))dlsym(library, "PyGILState_GetThisThreadState"))())
            abort();
    }
    return NULL;
}

int main(int count, char **arguments)
{
    pthread_t thread;
    pthread_create(&thread, NULL, load, arguments + 1);
    pthread_join(thread, NULL);
    puts("done");
    return count < 2;
}
#endif

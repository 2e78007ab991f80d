/* A libjvm.so that is not HotSpot, or whose table never ends; with -DLAUNCHER, its `java`. */
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <unistd.h>

void *interpret(void *unused);

#ifdef LAUNCHER
int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, interpret, NULL);
    return pthread_join(thread, NULL);
}
#else
void *interpret(void *unused)
{
    puts("ready");
    fflush(stdout);
    pause();
    return unused;
}
#endif

#ifdef LOOPING
static const char *entry[] = {"Method", "_constMethod"};
const void *gHotSpotVMStructs = entry;
uint64_t gHotSpotVMStructEntryArrayStride = 0;
uint64_t gHotSpotVMStructEntryFieldNameOffset = 8;
uint64_t gHotSpotVMStructEntryOffsetOffset = UINT64_MAX;
#endif

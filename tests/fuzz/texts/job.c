/* A small library with an inlined call, a frame of varying size, and a call through a stub. */
#include <alloca.h>

int elsewhere(int *values, int count);
int outer(int count);
int varying(int count);

static inline int inlined(int count)
{
    int values[8] = {count};
    return elsewhere(values, 8) + values[1];
}

int outer(int count)
{
    int sum = 0;
    for (int i = 0; i < count; i++)
        sum += inlined(i);
    return sum;
}

int varying(int count)
{
    return elsewhere(alloca((unsigned)count), count) + 1;
}

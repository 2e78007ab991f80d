#include "base/scope.h"

#include <errno.h>
#include <unistd.h>

void scope_free(void *address_of_pointer)
{
    free(*(void **)address_of_pointer);
}

void scope_close(int *descriptor)
{
    int saved = errno;
    if (*descriptor >= 0)
        close(*descriptor);
    *descriptor = -1;
    errno = saved;
}

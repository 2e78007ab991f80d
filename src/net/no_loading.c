/*
 * libevent and OpenSSL refer to functions by which a static glibc would load the host's shared
 * libraries, which may belong to another glibc. We use none: names go to libevent's own resolver.
 * The linker's --wrap sends those references here, where they fail.
 */
#include <netdb.h>
#include <stddef.h>

#define REPLACE(type, name, result)                                                                \
    type __wrap_##name(void);                                                                      \
    __attribute__((used)) type __wrap_##name(void)                                                 \
    {                                                                                              \
        return result;                                                                             \
    }

REPLACE(void *, dlopen, NULL)
REPLACE(int, getaddrinfo, EAI_FAIL)
REPLACE(void *, gethostbyname, NULL)
REPLACE(void *, getprotobynumber, NULL)
REPLACE(void *, getservbyname, NULL)

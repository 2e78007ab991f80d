#include "capture/events/kernel_faults.h"

/* The fault came with 5.19, and was mended in 6.1.36, 6.3.10 and 6.4. */
bool kernel_may_deadlock_bpf(const char *release, const char *version)
{
    /* Debian's release always has the patch level 0, and its version has the real one. */
    const char *debian = strstr(version, " Debian ");
    char *rest = NULL;
    unsigned long major = strtoul(debian ? debian + strlen(" Debian ") : release, &rest, 10);
    unsigned long minor = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    unsigned long patch = *rest == '.' ? strtoul(rest + 1, &rest, 10) : 0;
    if (major != 6)
        return major == 5 && minor == 19;
    return minor == 0 || minor == 2 || (minor == 1 && patch < 36) || (minor == 3 && patch < 10);
}

#include "target/permission/borrowed.h"

#include <sys/auxv.h>
#include <sys/prctl.h>

#include "target/permission/credentials.h"

/* Other users than root get a capability either from the file or, as an ambient one, as a gift. */
static bool has_file_capabilities(const struct credentials *ours)
{
    for (unsigned long number = 0; ours->uids[ID_REAL] != 0 && number < 64; number++)
        if (ours->permitted >> number & 1 &&
            prctl(PR_CAP_AMBIENT, (unsigned long)PR_CAP_AMBIENT_IS_SET, number, 0UL, 0UL) <= 0)
            return true;
    return false;
}

bool borrowed_privilege_check(struct error *error)
{
    /* The kernel sets this in all three cases, but also when a security module changes our label.
     */
    if (!getauxval(AT_SECURE))
        return true;
    struct credentials ours;
    credentials_of_self(&ours);
    const char *how = "with file capabilities";
    const char *undoing = "setcap -r";
    if (ours.uids[ID_REAL] != ours.uids[ID_EFFECTIVE]) {
        how = "setuid";
        undoing = "chmod u-s";
    } else if (ours.gids[ID_REAL] != ours.gids[ID_EFFECTIVE]) {
        how = "setgid";
        undoing = "chmod g-s";
    } else if (!has_file_capabilities(&ours)) {
        return true;
    }
    error_set(error,
              "refusing to run %s: whoever can run this file could use its privilege to read other "
              "processes' secrets and to start programs",
              how);
    return error_advise(error,
                        "undo it with `%s FILE`, and ask `sidelight doctor` for the least "
                        "privilege that your job needs",
                        undoing);
}

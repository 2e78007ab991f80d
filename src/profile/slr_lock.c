#include "profile/slr_lock.h"

#include <fcntl.h>

/* On a byte that no file reaches, since SMB's locks keep readers out. */
static struct flock far_byte(short type)
{
    return (struct flock){
        .l_type = type, .l_whence = SEEK_SET, .l_start = (off_t)1 << 62, .l_len = 1};
}

void slr_lock(int descriptor)
{
    struct flock lock = far_byte(F_WRLCK);
    fcntl(descriptor, F_OFD_SETLK, &lock);
}

void slr_unlock(int descriptor)
{
    struct flock lock = far_byte(F_UNLCK);
    fcntl(descriptor, F_OFD_SETLK, &lock);
}

bool slr_is_locked(int descriptor)
{
    struct flock lock = far_byte(F_RDLCK);
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}

#include "target/system_calls.h"

#include <sys/syscall.h>

/* Newer than some headers. From 424 on, a call has one number on all architectures. */
#ifndef __NR_futex_waitv
#define __NR_futex_waitv 449
#endif

#define FILES(call) [__NR_##call] = {#call, true}
#define OTHER(call) [__NR_##call] = {#call, false}

// clang-format off
static const struct system_call calls[] = {
    FILES(close), FILES(copy_file_range), FILES(faccessat), FILES(fadvise64), FILES(fallocate),
    FILES(fchmod), FILES(fchmodat), FILES(fchown), FILES(fchownat), FILES(fdatasync),
    FILES(fgetxattr), FILES(fstat), FILES(fstatfs), FILES(fsync), FILES(ftruncate),
    FILES(getdents64), FILES(getxattr), FILES(io_submit), FILES(lgetxattr), FILES(linkat),
    FILES(lseek), FILES(mkdirat), FILES(msync), FILES(newfstatat), FILES(openat), FILES(openat2),
    FILES(pread64), FILES(preadv), FILES(preadv2), FILES(pwrite64), FILES(pwritev), FILES(pwritev2),
    FILES(read), FILES(readahead), FILES(readlinkat), FILES(readv), FILES(renameat),
    FILES(renameat2), FILES(sendfile), FILES(splice), FILES(statfs), FILES(statx), FILES(symlinkat),
    FILES(sync), FILES(sync_file_range), FILES(syncfs), FILES(truncate), FILES(unlinkat),
    FILES(utimensat), FILES(write), FILES(writev),

    OTHER(accept), OTHER(accept4), OTHER(bpf), OTHER(brk), OTHER(chdir), OTHER(clock_nanosleep),
    OTHER(clone), OTHER(clone3), OTHER(connect), OTHER(epoll_pwait), OTHER(epoll_pwait2),
    OTHER(execve), OTHER(execveat), OTHER(exit), OTHER(exit_group), OTHER(fcntl), OTHER(flock),
    OTHER(futex), OTHER(futex_waitv), OTHER(getrandom), OTHER(io_getevents), OTHER(io_pgetevents),
    OTHER(io_uring_enter), OTHER(ioctl), OTHER(madvise), OTHER(mbind), OTHER(membarrier),
    OTHER(mlock), OTHER(mlockall), OTHER(mmap), OTHER(mount), OTHER(move_pages), OTHER(mprotect),
    OTHER(mq_timedreceive), OTHER(mq_timedsend), OTHER(mremap), OTHER(msgrcv), OTHER(msgsnd),
    OTHER(munmap), OTHER(nanosleep), OTHER(perf_event_open), OTHER(ppoll), OTHER(process_vm_readv),
    OTHER(process_vm_writev), OTHER(pselect6), OTHER(ptrace), OTHER(recvfrom), OTHER(recvmmsg),
    OTHER(recvmsg), OTHER(restart_syscall), OTHER(rt_sigsuspend), OTHER(rt_sigtimedwait),
    OTHER(sched_setaffinity), OTHER(semop), OTHER(semtimedop), OTHER(sendmmsg), OTHER(sendmsg),
    OTHER(sendto), OTHER(setns), OTHER(setsockopt), OTHER(shutdown), OTHER(socket), OTHER(syslog),
    OTHER(tee), OTHER(umount2), OTHER(unshare), OTHER(vmsplice), OTHER(wait4), OTHER(waitid),
#ifdef __x86_64__
    FILES(access), FILES(chmod), FILES(creat), FILES(getdents), FILES(link), FILES(lstat),
    FILES(mkdir), FILES(open), FILES(readlink), FILES(rename), FILES(rmdir), FILES(stat),
    FILES(symlink), FILES(unlink),
    OTHER(epoll_wait), OTHER(fork), OTHER(pause), OTHER(poll), OTHER(select), OTHER(vfork),
#endif
};
// clang-format on

const struct system_call *system_call_find(int64_t number)
{
    return (uint64_t)number < ARRAY_LENGTH(calls) && calls[number].name ? &calls[number] : NULL;
}

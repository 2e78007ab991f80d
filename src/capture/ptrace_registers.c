#include "capture/ptrace_registers.h"

#include <elf.h>
#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

static bool transfer(enum __ptrace_request request, pid_t tid, struct user_regs_struct *raw)
{
    struct iovec room = {raw, sizeof *raw};
    return ptrace(request, tid, (void *)NT_PRSTATUS, &room) == 0 && room.iov_len == sizeof *raw;
}

#if defined(__x86_64__)

enum {
    /* The kernel's ERESTARTNOHAND: make the call again, unless a signal handler runs first. */
    RESTART_UNLESS_HANDLED = 514,
    EPOLL_PWAIT_2 = 441,
};

/* These fail after any stop, and have then done nothing. Those on sockets do only with a timeout.
 */
static bool may_restart(uint64_t call)
{
    static const uint64_t calls[] = {
        SYS_epoll_wait, SYS_epoll_pwait,  EPOLL_PWAIT_2, SYS_rt_sigtimedwait, SYS_semop,
        SYS_semtimedop, SYS_io_getevents, SYS_accept,    SYS_accept4,         SYS_read,
        SYS_readv,      SYS_recvfrom,     SYS_recvmsg,   SYS_write,           SYS_writev,
        SYS_sendto,     SYS_sendmsg};
    for (size_t i = 0; i < ARRAY_LENGTH(calls); i++)
        if (calls[i] == call)
            return true;
    return false;
}

bool ptrace_registers_take(pid_t tid, bool stop_is_ours, struct registers *registers)
{
    struct user_regs_struct raw;
    if (!transfer(PTRACE_GETREGSET, tid, &raw))
        return false;
    const uint64_t values[] = {raw.rax, raw.rdx, raw.rcx, raw.rbx, raw.rsi, raw.rdi,
                               raw.rbp, raw.rsp, raw.r8,  raw.r9,  raw.r10, raw.r11,
                               raw.r12, raw.r13, raw.r14, raw.r15};
    *registers = (struct registers){raw.rip};
    for (size_t number = 0; number < ARRAY_LENGTH(values); number++)
        registers_set(registers, number, values[number]);
    if (stop_is_ours && (int64_t)raw.rax == -EINTR && may_restart(raw.orig_rax)) {
        raw.rax = (uint64_t)-RESTART_UNLESS_HANDLED;
        transfer(PTRACE_SETREGSET, tid, &raw);
    }
    return true;
}

#elif defined(__aarch64__)

/*
 * Here the kernel forgets the call before it stops the thread. One that our stop has cut then looks
 * like one that a signal has, whose handler has just returned; and that one must not be made again.
 */
bool ptrace_registers_take(pid_t tid, bool stop_is_ours, struct registers *registers)
{
    (void)stop_is_ours;
    struct user_regs_struct raw;
    if (!transfer(PTRACE_GETREGSET, tid, &raw))
        return false;
    *registers = (struct registers){raw.pc};
    for (size_t number = 0; number < ARRAY_LENGTH(raw.regs); number++)
        registers_set(registers, number, raw.regs[number]);
    registers_set(registers, REGISTER_SP, raw.sp);
    return true;
}

#endif

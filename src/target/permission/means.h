/* The ways of observing a job, each of which the kernel permits or refuses on its own. */
#pragma once

enum means {
    MEANS_MEMORY,
    MEANS_PTRACE,
    MEANS_PERF,        /* Events that sample user space. */
    MEANS_PERF_KERNEL, /* Events that sample the kernel too. */
    MEANS_KERNEL_SYMBOLS,
    MEANS_BPF,
    MEANS_CGROUP,
    MEANS_COUNT
};

#include "capture/events/kernel_faults.h"
#include "unit.h"

static void test_kernels_that_bpf_can_deadlock(void **state)
{
    (void)state;
    static const struct {
        const char *release, *version;
        bool may_deadlock;
    } kernels[] = {
        {"5.18.19", "", false},
        {"5.19.0-50-generic", "#50-Ubuntu SMP", true},
        {"6.1.35", "", true},
        {"6.1.38-59.109.amzn2023.x86_64", "#1 SMP", false},
        {"6.1.0-9-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.27-1 (2023-05-08)", true},
        {"6.1.0-10-amd64", "#1 SMP PREEMPT_DYNAMIC Debian 6.1.38-2 (2023-07-27)", false},
        {"6.2.0-39-generic", "#40-Ubuntu SMP", true},
        {"6.3.9", "", true},
        {"6.3.10", "", false},
        {"6.10.0", "", false},
        {"7.1.0", "", false},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(kernels); i++)
        assert_int_equal(kernel_may_deadlock_bpf(kernels[i].release, kernels[i].version),
                         kernels[i].may_deadlock);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(test_kernels_that_bpf_can_deadlock)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

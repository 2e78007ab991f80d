/* What libFuzzer calls. */
#include "fuzz.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed);
mutator LLVMFuzzerMutate;

static const struct fuzz_target *target;

int LLVMFuzzerInitialize(const int *count, char ***arguments)
{
    target = fuzz_choose(*count, *arguments);
    mutate_bytes = LLVMFuzzerMutate;
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_run(target, data, size);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    srandom(seed);
    return (target->mutate ? target->mutate : LLVMFuzzerMutate)(data, size, room);
}

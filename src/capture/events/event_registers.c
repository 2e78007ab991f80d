#include "capture/events/event_registers.h"

#include "base/reader.h"

/* Where each register is, by its DWARF number, and then the program counter. */
#if defined(__x86_64__)
enum {
    GENERAL_COUNT = 16
};

static size_t place_of(size_t number, bool in_perf_order)
{
    static const uint8_t saved[] = {10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16};
    static const uint8_t perf[] = {0, 3, 2, 1, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 8};
    return in_perf_order ? perf[number] : saved[number];
}
#elif defined(__aarch64__)
enum {
    GENERAL_COUNT = 32
};

static size_t place_of(size_t number, bool in_perf_order)
{
    (void)in_perf_order;
    return number;
}
#endif

bool event_registers_decode(const uint8_t *bytes, size_t length, bool in_perf_order,
                            struct registers *registers)
{
    struct reader words = reader_over(bytes, length);
    *registers =
        (struct registers){reader_field(&words, place_of(GENERAL_COUNT, in_perf_order) * 8, 8)};
    for (size_t number = 0; number < GENERAL_COUNT; number++)
        registers_set(registers, number,
                      reader_field(&words, place_of(number, in_perf_order) * 8, 8));
    return !words.failed;
}

bool event_registers_match(const uint64_t *one, const uint64_t *other)
{
    return memcmp(one + 1, other + 1, (PERF_REGISTER_WORDS - 1) * sizeof *one) == 0;
}

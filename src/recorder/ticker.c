#include "recorder/ticker.h"

struct ticker ticker_start(uint64_t now, uint64_t interval)
{
    return (struct ticker){.start = now, .interval = interval, .random = now};
}

/* SplitMix64. */
uint64_t ticker_random(uint64_t *state)
{
    uint64_t value = *state += 0x9e3779b97f4a7c15ULL;
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9ULL;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebULL;
    return value ^ (value >> 31);
}

struct tick ticker_next(struct ticker *ticker, uint64_t now)
{
    uint64_t index = MAX(ticker->next, (now - ticker->start) / ticker->interval);
    uint64_t begins = ticker->start + index * ticker->interval;
    struct tick tick = {begins + ticker_random(&ticker->random) % ticker->interval,
                        index - ticker->next};
    ticker->next = index + 1;
    return tick;
}

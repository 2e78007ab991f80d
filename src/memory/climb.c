#include "memory/climb.h"

#include "base/clock.h"

#define CLOSE_STEP (5 * MILLISECOND)
#define FAR_STEP (100 * MILLISECOND)

/* A recorder in a full cgroup can be kept from writing for this long. */
#define BLIND_TIME (150 * MILLISECOND)

static void mark(struct climb_marks *marks, struct climb_mark it, uint64_t step)
{
    if (!marks->count || it.time >= marks->all[(marks->count - 1) % CLIMB_MARKS].time + step)
        marks->all[marks->count++ % CLIMB_MARKS] = it;
}

void climb_add(struct climb *climb, uint64_t now, int64_t level)
{
    climb->last = (struct climb_mark){now, level};
    mark(&climb->close, climb->last, CLOSE_STEP);
    mark(&climb->far, climb->last, FAR_STEP);
}

/* The newest that is at least `span` old, or else the oldest. */
static struct climb_mark look_back(const struct climb *climb, uint64_t span)
{
    const struct climb_marks *marks = span <= FAR_STEP ? &climb->close : &climb->far;
    struct climb_mark found = climb->last;
    for (size_t i = 1; i <= MIN(marks->count, CLIMB_MARKS) && climb->last.time - found.time < span;
         i++)
        found = marks->all[(marks->count - i) % CLIMB_MARKS];
    return found;
}

int64_t climb_rise(const struct climb *climb, uint64_t span)
{
    return MAX(climb->last.level - look_back(climb, span).level, 0);
}

static double rate_over(const struct climb *climb, uint64_t span)
{
    uint64_t elapsed = climb->last.time - look_back(climb, span).time;
    return (double)climb_rise(climb, span) / clock_seconds(MAX(elapsed, span));
}

int64_t climb_rate(const struct climb *climb)
{
    double lately = rate_over(climb, FAR_STEP);
    double longer = rate_over(climb, SECOND);
    bool is_burst = lately > 3 * longer && climb_rise(climb, FAR_STEP) > (int64_t)(16 * MIB);
    return is_burst ? (int64_t)lately : longer >= (double)MIB ? (int64_t)longer : 0;
}

int64_t climb_reach(const struct climb *climb)
{
    double burst = MAX(rate_over(climb, 20 * MILLISECOND), rate_over(climb, FAR_STEP));
    int64_t last_second = climb_rise(climb, SECOND);
    int64_t step = MIN(last_second, climb_rise(climb, 2 * SECOND) - last_second);
    return MAX((int64_t)(burst * clock_seconds(BLIND_TIME)), step);
}

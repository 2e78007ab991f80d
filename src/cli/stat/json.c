/* The names here are released: see docs/counters.md. Add to them, and change none. */
#include "base/clock.h"
#include "cli/stat/writers.h"
#include "formats/json_writer.h"

static void write_targets(struct json_writer *json, const struct stat_result *result)
{
    json_begin_array(json);
    VECTOR_EACH (target, &result->targets) {
        json_begin_object(json);
        json_integer(json_key(json, "pid"), target->pid);
        json_string(json_key(json, "command"), target->command);
        json_begin_object(json_key(json, "labels"));
        for (size_t key = 0; key < IDENTITY_KEYS; key++)
            if (target->identity.values[key])
                json_string(json_key(json, identity_label((enum identity_key)key)),
                            target->identity.values[key]);
        json_end_object(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void write_ratio(struct json_writer *json, struct ratio ratio)
{
    static const char *const kinds[] = {[RATIO_CPUS] = "cpus",
                                        [RATIO_PER_SECOND] = "per_cpu_second",
                                        [RATIO_GIGAHERTZ] = "gigahertz",
                                        [RATIO_PER_CYCLE] = "per_cycle",
                                        [RATIO_SHARE] = "share"};
    if (!ratio.kind) {
        json_null(json);
        return;
    }
    json_begin_object(json);
    json_string(json_key(json, "kind"), kinds[ratio.kind]);
    json_number(json_key(json, "value"), ratio.value);
    json_string(json_key(json, "of"), ratio.base ? ratio.base->event.name : NULL);
    json_end_object(json);
}

static void write_count(struct json_writer *json, const struct tally *tally,
                        const struct count *count)
{
    static const char *const scopes[] = {
        [SCOPE_ALL] = "all", [SCOPE_USER] = "user", [SCOPE_KERNEL] = "kernel"};
    static const char *const statuses[] = {[COUNT_COUNTED] = "counted",
                                           [COUNT_NOT_SUPPORTED] = "not_supported",
                                           [COUNT_NOT_PERMITTED] = "not_permitted",
                                           [COUNT_NOT_COUNTED] = "not_counted"};
    json_begin_object(json);
    json_string(json_key(json, "event"), count->event.name);
    json_string(json_key(json, "scope"), scopes[count->scope]);
    json_string(json_key(json, "unit"),
                perf_event_is_clock(&count->event) ? "nanoseconds" : "count");
    json_string(json_key(json, "status"), statuses[count->status]);
    if (count->status == COUNT_COUNTED) {
        json_string(json_key(json, "source"), count->from_proc ? "proc" : "perf");
        json_unsigned(json_key(json, "value"), count->value);
        json_unsigned(json_key(json, "raw_value"), count->raw_value);
        json_number(json_key(json, "running_share"), count->running_share);
    } else {
        json_null(json_key(json, "source"));
        json_null(json_key(json, "value"));
        json_null(json_key(json, "raw_value"));
        json_null(json_key(json, "running_share"));
    }
    write_ratio(json_key(json, "ratio"),
                count_ratio(count, tally->counts.items, tally->counts.count, tally->elapsed));
    json_end_object(json);
}

static void write_throttling(struct json_writer *json, const struct throttling *throttling)
{
    if (throttling->unread && !throttling->limits.count) {
        json_null(json);
        return;
    }
    json_begin_array(json);
    VECTOR_EACH (limit, &throttling->limits) {
        struct throttle_counts counts = cpu_limit_counts(limit);
        json_begin_object(json);
        json_string(json_key(json, "cgroup"), limit->files.path);
        json_integer(json_key(json, "cgroup_version"), limit->files.version);
        json_number(json_key(json, "limit_cpus"), (double)limit->quota / (double)limit->period);
        json_number(json_key(json, "period_seconds"), clock_seconds(limit->period));
        json_unsigned(json_key(json, "periods"), counts.periods);
        json_unsigned(json_key(json, "throttled_periods"), counts.throttled_periods);
        json_number(json_key(json, "throttled_seconds"), clock_seconds(counts.throttled_time));
        json_end_object(json);
    }
    json_end_array(json);
}

void stat_write_json(const struct stat_result *result, FILE *stream)
{
    static const char *const ends[] = {
        [STAT_END_DURATION] = "duration", [STAT_END_EXIT] = "exit", [STAT_END_SIGNAL] = "signal"};
    const struct tally *tally = &result->tally;
    struct json_writer json = {.stream = stream, .pretty = true};
    json_begin_object(&json);
    json_integer(json_key(&json, "schema"), 1);
    write_targets(json_key(&json, "targets"), result);
    json_boolean(json_key(&json, "subprocesses"), tally->accounts.follows_children);
    json_string(json_key(&json, "ended_by"), ends[result->end]);
    json_number(json_key(&json, "duration_seconds"), clock_seconds(tally->elapsed));
    json_number(json_key(&json, "user_seconds"), clock_seconds(tally->usage.of[USAGE_USER]));
    json_number(json_key(&json, "system_seconds"), clock_seconds(tally->usage.of[USAGE_SYSTEM]));
    json_begin_array(json_key(&json, "counters"));
    VECTOR_EACH (count, &tally->counts)
        write_count(&json, tally, count);
    json_end_array(&json);
    write_throttling(json_key(&json, "throttling"), &tally->throttling);
    json_begin_array(json_key(&json, "warnings"));
    VECTOR_EACH (warning, &tally->warnings)
        json_string(&json, *warning);
    json_end_array(&json);
    json_end_object(&json);
}

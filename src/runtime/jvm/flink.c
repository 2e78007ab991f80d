#include "runtime/jvm/flink.h"

#include "base/text.h"
#include "profile/records.h"

enum {
    DIGIT_LIMIT = 9
};

static const char back_pressure[] = WAIT_BACK_PRESSURE;

/* Reads a number and the text that must follow it. Returns what comes next, or NULL. */
static const char *skip_number(const char *text, const char *follower, int64_t *number)
{
    size_t digits = text ? strspn(text, "0123456789") : 0;
    if (!digits || digits > DIGIT_LIMIT || !text_starts_with(text + digits, follower))
        return NULL;
    *number = strtoll(text, NULL, 10);
    return text + digits + strlen(follower);
}

/* "[HELPER]CHAIN (INDEX/PARALLELISM)#ATTEMPT". The chain is the user's text, so the last counts. */
bool flink_subtask_of(const char *thread_name, struct flink_subtask *subtask)
{
    static const char *const helpers[] = {"Legacy Source Thread - ",
                                          "Source Data Fetcher for ",
                                          "OutputFlusher for ",
                                          "System Time Trigger for ",
                                          "Time Trigger for ",
                                          "Channel state writer ",
                                          "Canceler for ",
                                          "Canceler/Interrupts for ",
                                          "Cancellation Watchdog for "};
    *subtask = (struct flink_subtask){thread_name};
    for (size_t i = 0; i < ARRAY_LENGTH(helpers) && subtask->chain == thread_name; i++)
        if (text_starts_with(thread_name, helpers[i]))
            subtask->chain += strlen(helpers[i]);
    for (const char *at = subtask->chain; (at = strstr(at, " (")); at++) {
        int64_t index = 0;
        int64_t count = 0;
        int64_t attempt = 0;
        const char *rest = skip_number(skip_number(at + 2, "/", &index), ")#", &count);
        if (skip_number(rest, "", &attempt) && index && index <= count) {
            subtask->chain_length = (size_t)(at - subtask->chain);
            subtask->index = index;
        }
    }
    return subtask->chain_length;
}

const char *flink_wait_in(const char *name)
{
    return text_starts_with(name, "org.apache.flink.runtime.io.network.buffer.LocalBufferPool.") &&
                   text_ends_with(name, "Blocking")
               ? back_pressure
               : NULL;
}

static bool is_timing(struct jvm_objects *objects, uint64_t metrics, const char *gauge)
{
    return jvm_object_number(objects, jvm_object_field(objects, metrics, gauge),
                             "currentMeasurementStartTS", sizeof(int64_t));
}

const char *flink_wait_of(struct jvm_objects *objects, uint64_t thread)
{
    /* Since virtual threads, a Thread keeps its Runnable one step further away. */
    uint64_t holder = jvm_object_field(objects, thread, "holder");
    uint64_t task = holder ? jvm_object_field(objects, holder, "task")
                           : jvm_object_field(objects, thread, "target");
    uint64_t metrics =
        jvm_object_field(objects, jvm_object_field(objects, task, "metrics"), "ioMetrics");
    /* Flink 1.15 has parted one gauge into two. */
    if (is_timing(objects, metrics, "softBackPressuredTimePerSecond") ||
        is_timing(objects, metrics, "hardBackPressuredTimePerSecond") ||
        is_timing(objects, metrics, "backPressuredTimePerSecond"))
        return back_pressure;
    return is_timing(objects, metrics, "idleTimePerSecond") ? WAIT_NO_INPUT : NULL;
}

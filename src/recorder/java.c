#include "recorder/java.h"

#include "base/scope.h"
#include "capture/stack_copy.h"
#include "runtime/jvm/flink.h"

enum {
    NAME_ATTEMPTS = 8,
    WAIT_DEPTH = 32, /* Frames from the leaf, the kernel's among them. */
};

enum subject_state java_find(struct subject *subject, const mapping_list *mappings)
{
    struct jvm_runtime runtime;
    struct error cause;
    switch (jvm_runtime_find(&runtime, &subject->process.memory, mappings, &cause)) {
    case JVM_NOT_THERE:
        return SUBJECT_SEARCHING;
    case JVM_STARTING:
        return SUBJECT_STARTING;
    case JVM_FOUND:
        subject->jvm = jvm_create(&runtime);
        break;
    case JVM_UNKNOWN:
        /* A library that is still being loaded looks the same, and a JVM has many threads. */
        if (subject->threads.all.count < 2)
            return SUBJECT_STARTING;
        error_set(&subject->problem,
                  "process %d has native frames but no Java ones, because %.300s; Sidelight reads "
                  "HotSpot 8 to 25",
                  subject->process.pid, cause.message);
        break;
    }
    return SUBJECT_JAVA;
}

void java_add_runtime(const struct subject *subject, struct buffer *out)
{
    const char *version = subject->jvm ? subject->jvm->runtime.version : "";
    buffer_format(out, "java%s%s", *version ? " " : "", version);
}

bool java_thread_name(struct subject *subject, struct subject_thread *thread, struct buffer *name)
{
    struct jvm *jvm = subject->jvm;
    struct java_thread *own = &thread->java;
    uint64_t object =
        jvm ? jvm_thread_object(jvm, jvm_thread(jvm, thread->capture.thread->inner_tid)) : 0;
    size_t start = name->length;
    if (object &&
        jvm_object_string(&jvm->objects, jvm_object_field(&jvm->objects, object, "name"), name)) {
        own->is_named = true;
        own->is_of_flink =
            flink_subtask_of(buffer_string(name) + start, &(struct flink_subtask){0});
        return true;
    }
    /* The kernel's name is cut short, and would replace a good one while a collector is at work. */
    return !own->is_named && thread_read_name(thread->capture.thread, name);
}

labels_id java_label_thread(struct tables *tables, labels_id labels, const char *name)
{
    struct flink_subtask subtask;
    if (!flink_subtask_of(name, &subtask))
        return labels;
    struct label_node chain = {labels, tables_add_string(tables, LABEL_OPERATOR),
                               tables_add_bytes(tables, subtask.chain, subtask.chain_length)};
    return tables_add_number_label(tables, tables_add_label_node(tables, chain), LABEL_SUBTASK,
                                   subtask.index);
}

struct sleeper {
    struct jvm *jvm;
    struct thread *thread;
    struct jvm_anchor expected; /* Of a thread that can run; else zeroes. */
};

/* It is read after the copy, so the thread must not have run since the look. */
static bool read_anchor(void *context, struct jvm_anchor *anchor)
{
    const struct sleeper *sleeper = context;
    struct thread *thread = sleeper->thread;
    struct proc_schedstat after;
    *anchor = jvm_thread_anchor(sleeper->jvm, jvm_thread(sleeper->jvm, thread->inner_tid));
    if (sleeper->expected.sp && memcmp(anchor, &sleeper->expected, sizeof *anchor) != 0)
        return false;
    return anchor->sp && thread_read_counters(thread, &after) &&
           after.arrivals == thread->counters.arrivals && after.runtime == thread->counters.runtime;
}

/*
 * The kernel shows no register of a thread that waits for a CPU. But one that has just been woken,
 * or was preempted in native code, has its anchor, and the frames above that stand still. It may be
 * on a CPU after all, where its counters lag, so two copies must agree.
 */
static stack_id name_from_anchor(struct jvm_naming naming, struct sleeper *sleeper,
                                 struct capture *capture)
{
    struct jvm_anchor anchor;
    if (!capture->native || !read_anchor(sleeper, &anchor))
        return 0;
    struct native_copy *copy = capture->native;
    sleeper->expected = anchor;
    copy->registers = (struct registers){0};
    registers_set(&copy->registers, REGISTER_SP, anchor.sp);
    stack_copy(capture);
    copy->is_taken = false; /* The kernel's and the native frames are not there. */

    SCOPED(buffer_deinit) struct buffer again = {0};
    size_t below = anchor.sp - sizeof anchor.pc - copy->stack_address;
    if (below >= copy->stack.length)
        return 0;
    size_t length = copy->stack.length - below;
    if (!memory_read(sleeper->jvm->runtime.memory, copy->stack_address + below,
                     buffer_extend(&again, length), length) ||
        memcmp(again.data, copy->stack.data + below, length) != 0)
        return 0;
    naming.copy = copy;
    naming.anchor = read_anchor;
    stack_id node = jvm_name_stack(sleeper->jvm, &naming);
    /* An anchor is set just before the call that gives it a pc. */
    return sleeper->jvm->walked->has_java_root ? node : 0;
}

stack_id java_name_stack(struct subject *subject, struct subject_thread *thread,
                         struct java_sample *sample)
{
    struct tables *tables = subject->setting->tables;
    struct jvm *jvm = subject->jvm;
    struct sleeper sleeper = {jvm, thread->capture.thread};
    struct jvm_naming naming = {subject_native(subject),
                                &subject->space,
                                tables,
                                sample->copy,
                                sample->time,
                                sample->shows_plumbing,
                                sample->is_of_sleeper ? read_anchor : NULL,
                                &sleeper};
    stack_id node = jvm && sample->copy->is_taken ? jvm_name_stack(jvm, &naming) : 0;
    sample->stack_top = naming.stack_top;
    if (jvm && !sample->copy->is_taken && sample->is_queued)
        node = name_from_anchor(naming, &sleeper, &thread->capture);
    /* A thread is born with its parent's name in the kernel, before the JVM lists it. */
    if (node && !thread->java.is_named && thread->java.name_attempts < NAME_ATTEMPTS) {
        thread->java.name_attempts++;
        thread->journal.name_looks = 0;
    }
    if (node)
        return node;
    if (!sample->copy->is_taken && thread->java.is_named)
        return tables_add_stack(tables, 0, tables_add_marker(tables, MARKER_JAVA_MISSING));
    struct join join = subject_unwind(subject, sample->copy, sample->shows_plumbing);
    sample->stack_top = native_stack_top(&join.native);
    return join_stacks(&join, &(struct python_naming_request){.tables = tables},
                       &(struct python_stack){0});
}

const char *java_wait(const struct subject *subject, const struct subject_thread *thread)
{
    const struct tables *tables = subject->setting->tables;
    struct jvm *jvm = subject->jvm;
    if (!jvm || !thread->java.is_of_flink)
        return NULL;
    stack_id node = thread->observation.stack;
    for (size_t i = 0; node && i < WAIT_DEPTH; i++, node = tables->stacks.items[node].parent) {
        const struct frame *frame = &tables->frames.items[tables->stacks.items[node].frame];
        const char *reason = flink_wait_in(tables_string(tables, frame->name));
        if (reason)
            return reason;
    }
    uint64_t java_thread = jvm_thread(jvm, thread->capture.thread->inner_tid);
    return flink_wait_of(&jvm->objects, jvm_thread_object(jvm, java_thread));
}

const char *java_note(const struct subject *subject, const char **text)
{
    *text = subject->problem.message;
    if (!subject->jvm)
        return "unknown_jvm";
    *text = "The JVM runs without DebugNonSafepoints, so time in an inlined method may be given to "
            "its neighbour or its caller; frames that were not inlined are exact. To turn it on, "
            "start the JVM with -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints.";
    const struct jvm_flags *flags = &subject->jvm->runtime.flags;
    return flags->compiles && !flags->maps_all_code ? "inlined_frames" : NULL;
}

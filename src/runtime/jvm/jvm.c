#include "runtime/jvm/jvm.h"

#include "base/heap.h"
#include "base/text.h"
#include "runtime/python/naming.h"

enum {
    THREAD_LIMIT = 1 << 16,
    NAMED_LIMIT = 16384, /* Frames, with the inlined ones. */
    ROOT_FRAME_SIZE = 256,
};

struct jvm *jvm_create(const struct jvm_runtime *runtime)
{
    struct jvm *jvm = heap_allocate(1, sizeof *jvm);
    jvm->runtime = *runtime;
    jvm->objects.runtime = &jvm->runtime;
    jvm->code = jvm_code_cache_create(&jvm->runtime);
    jvm->walked = heap_allocate(1, sizeof *jvm->walked);
    return jvm;
}

void jvm_destroy(struct jvm *jvm)
{
    if (!jvm)
        return;
    jvm_objects_deinit(&jvm->objects);
    jvm_code_cache_destroy(jvm->code);
    VECTOR_DEINIT(&jvm->threads);
    map_deinit(&jvm->thread_index);
    VECTOR_DEINIT(&jvm->named);
    free(jvm->walked);
    free(jvm);
}

static uint64_t tid_of(const struct jvm_runtime *runtime, uint64_t thread)
{
    uint64_t os_thread = memory_pointer(runtime->memory, thread + runtime->layout.thread_os);
    return memory_field(runtime->memory, os_thread + runtime->layout.os_thread_id, sizeof(pid_t));
}

/* Up to JDK 12 the threads are linked. Later there is an array, and a new one for each change. */
static void list_threads(struct jvm *jvm, uint64_t head, uint64_t count)
{
    const struct jvm_layout *layout = &jvm->runtime.layout;
    const struct memory *memory = jvm->runtime.memory;
    bool is_linked = layout->first_thread != JVM_ABSENT;
    uint64_t items = is_linked ? 0 : memory_pointer(memory, head + layout->threads_items);
    jvm->listed_head = head;
    jvm->listed_count = count;
    jvm->threads.count = 0;
    map_clear(&jvm->thread_index);
    for (uint64_t i = 0, thread = 0; i < MIN(count, THREAD_LIMIT); i++) {
        thread = !is_linked ? memory_pointer(memory, items + i * sizeof items)
                 : i        ? memory_pointer(memory, thread + layout->next_thread)
                            : head;
        if (!thread)
            break;
        VECTOR_PUSH(&jvm->threads, thread);
        map_set(&jvm->thread_index, tid_of(&jvm->runtime, thread), (uint32_t)jvm->threads.count);
    }
}

static uint64_t listed_thread(const struct jvm *jvm, pid_t inner_tid)
{
    uint32_t number = map_get(&jvm->thread_index, (uint64_t)inner_tid);
    uint64_t thread = number ? jvm->threads.items[number - 1] : 0;
    return thread && tid_of(&jvm->runtime, thread) == (uint64_t)inner_tid ? thread : 0;
}

uint64_t jvm_thread(struct jvm *jvm, pid_t inner_tid)
{
    const struct jvm_layout *layout = &jvm->runtime.layout;
    const struct memory *memory = jvm->runtime.memory;
    uint64_t thread = listed_thread(jvm, inner_tid);
    if (thread)
        return thread;
    bool is_linked = layout->first_thread != JVM_ABSENT;
    uint64_t head = memory_pointer(memory, is_linked ? layout->first_thread : layout->thread_list);
    uint64_t count = memory_field(
        memory, is_linked ? layout->thread_count : head + layout->threads_length, sizeof(int32_t));
    /* Addresses are reused, so the newest thread has to be one that we know, too. */
    uint64_t newest =
        is_linked ? head
                  : memory_pointer(memory, memory_pointer(memory, head + layout->threads_items) +
                                               (count - 1) * sizeof head);
    if (head == jvm->listed_head && count == jvm->listed_count &&
        map_get(&jvm->thread_index, tid_of(&jvm->runtime, newest)))
        return 0;
    list_threads(jvm, head, count);
    return listed_thread(jvm, inner_tid);
}

uint64_t jvm_thread_object(const struct jvm *jvm, uint64_t thread)
{
    const struct jvm_layout *layout = &jvm->runtime.layout;
    uint64_t address = thread + layout->thread_object;
    if (layout->handle_slot != JVM_ABSENT)
        address = memory_pointer(jvm->runtime.memory, address + layout->handle_slot);
    return thread ? jvm_object_at(&jvm->objects, address) : 0;
}

struct jvm_anchor jvm_thread_anchor(const struct jvm *jvm, uint64_t thread)
{
    const struct jvm_layout *layout = &jvm->runtime.layout;
    const struct memory *memory = jvm->runtime.memory;
    uint64_t anchor = thread + layout->thread_anchor;
    if (!thread || layout->thread_anchor == JVM_ABSENT)
        return (struct jvm_anchor){0};
    return (struct jvm_anchor){memory_pointer(memory, anchor + layout->anchor_sp),
                               memory_pointer(memory, anchor + layout->anchor_fp),
                               memory_pointer(memory, anchor + layout->anchor_pc)};
}

static bool starts_threads(const struct native_module *module)
{
    static const char *const prefixes[] = {"libjvm.so", "libjli.so",  "libc.",
                                           "libc-",     "libpthread", "ld-musl"};
    for (size_t i = 0; module && i < ARRAY_LENGTH(prefixes); i++)
        if (text_starts_with(text_base_name(module->path), prefixes[i]))
            return true;
    return false;
}

static void name_frame(struct jvm *jvm, const struct jvm_naming *naming,
                       const struct jvm_frame *frame, bool is_above_java, bool is_still)
{
    struct tables *tables = naming->tables;
    if (frame->kind == JVM_FRAME_NATIVE_GAP) {
        VECTOR_PUSH(&jvm->named, tables_add_marker(tables, MARKER_NATIVE_MISSING));
    } else if (frame->kind == JVM_FRAME_VIRTUAL_GAP) {
        VECTOR_PUSH(&jvm->named, tables_add_marker(tables, MARKER_VIRTUAL_THREAD));
    } else if (frame->kind != JVM_FRAME_NATIVE) {
        jvm_code_cache_name(jvm->code, frame, is_still, tables, &jvm->named);
    } else {
        const struct code_region *region =
            is_above_java ? address_space_find(naming->space, frame->address) : NULL;
        if (!naming->shows_plumbing && region && region->module &&
            starts_threads(&region->module->module))
            return;
        struct native_place place = native_name(naming->context, naming->space, frame->address);
        for (size_t i = place.count; i-- > 0;)
            VECTOR_PUSH(&jvm->named, place.frames[i]);
    }
}

stack_id jvm_name_stack(struct jvm *jvm, struct jvm_naming *naming)
{
    const struct native_copy *copy = naming->copy;
    struct jvm_stack *walked = jvm->walked;
    struct tables *tables = naming->tables;
    struct jvm_walker walker = {
        &jvm->runtime, native_begin_unwinding(naming->context, naming->space, copy),
        jvm_code_cache_open(jvm->code, naming->time), naming->anchor, naming->anchor_context};
    jvm_walk(&walker, &copy->registers, walked);
    if (!native_end_unwinding(naming->context, copy) || !walked->has_met_java)
        return 0;
    /* An anchor is given only for a thread that has not run since the copy. */
    bool is_still = jvm_code_cache_close(jvm->code) && naming->anchor &&
                    naming->anchor(naming->anchor_context, &(struct jvm_anchor){0});
    naming->stack_top = walked->top ? walked->top + ROOT_FRAME_SIZE : 0;

    size_t java_end = walked->count;
    while (walked->has_java_root && java_end &&
           walked->frames[java_end - 1].kind == JVM_FRAME_NATIVE)
        java_end--;
    jvm->named.count = 0;
    size_t done = 0;
    for (; done < walked->count && jvm->named.count < NAMED_LIMIT; done++)
        name_frame(jvm, naming, &walked->frames[done], java_end && done >= java_end, is_still);
    if (done < walked->count || !(walked->has_java_root || walked->top))
        VECTOR_PUSH(&jvm->named, tables_add_marker(tables, MARKER_TRUNCATED));
    stack_id node = 0;
    for (size_t i = jvm->named.count; i-- > 0;)
        node = tables_add_stack(tables, node, jvm->named.items[i]);
    return node;
}

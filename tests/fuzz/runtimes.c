/* CPython and HotSpot, in memory that may hold anything. */
#include "base/clock.h"
#include "base/scope.h"
#include "capture/events/raw_copy.h"
#include "capture/events/raw_sample.h"
#include "cli/dump/sources.h"
#include "cli/dump/tasks.h"
#include "cli/dump/writers.h"
#include "image.h"
#include "runtime/join.h"
#include "runtime/jvm/flink.h"
#include "runtime/jvm/jvm.h"
#include "runtime/python/coherence.h"
#include "runtime/python/gil.h"
#include "runtime/python/thread_names.h"

enum {
    FRAME_ROOM = 256,
    VALUE_LIMIT = 128,
    SMALL_BLOCK = 32, /* So that a seed holds little that is not looked at. */
};

static bool is_any_thread(const void *context, pid_t tid)
{
    (void)context;
    return tid;
}

static bool find_python(const struct memory *memory, struct python_runtime *runtime,
                        struct python_threads *states)
{
    *runtime = (struct python_runtime){memory, memory_pointer(memory, FACT_PYTHON)};
    uint32_t version = 0x030000f0 | (uint32_t)memory_field(memory, FACT_PYTHON + 8, 1) << 16;
    struct error error;
    if (!python_layout_load(&runtime->layout, memory, runtime->address, version, &error))
        return false;
    struct snapshot *snapshot = snapshot_create();
    python_threads_read(states, runtime, (struct python_tid_set){NULL, is_any_thread}, snapshot);
    snapshot_destroy(snapshot);
    return states->threads.count;
}

static const uint8_t *view(void *memory, uint64_t address, size_t length)
{
    static uint8_t bytes[MEMORY_PAGE];
    REQUIRE(length <= sizeof bytes);
    uint8_t *start = bytes + sizeof bytes - length;
    return memory_read(memory, address, start, length) ? start : NULL;
}

/* As the engine `read` does it, of a thread that runs meanwhile. */
static bool walk_moving(const struct python_runtime *runtime,
                        const struct python_thread_state *state, struct python_stack *stack)
{
    struct python_walker walker = {
        &runtime->layout, runtime->address, (void *)runtime->memory, view, true, true, true};
    if (python_walk(&walker, state, 1, stack) != PYTHON_WALKED)
        return false;
    struct python_frame frames[FRAME_ROOM];
    struct python_stack later = {frames, FRAME_ROOM};
    python_walk(&walker, state, 1, &later);
    return python_settle_stack(&walker, stack,
                               python_calls_are_evident(&walker, stack) ? NULL : &later);
}

struct copying {
    const struct memory *memory;
    struct buffer chunks;
};

static bool read_for_copy(void *copying, void *destination, uint64_t length, uint64_t address)
{
    return memory_read(((struct copying *)copying)->memory, address, destination, length);
}

static bool keep_piece(void *copying, const void *piece, uint64_t length)
{
    buffer_add(&((struct copying *)copying)->chunks, (const struct raw_piece *)piece + 1,
               length - sizeof(struct raw_piece));
    return true;
}

/* As the engines `bpf` and `perf` do it. */
static void walk_copy(const struct dump_source *source, const struct python_thread_state *state)
{
    static uint64_t seen[RAW_SEEN_SLOTS];
    static uint64_t editions;
    struct copying copying = {source->runtime->memory};
    struct raw_copier copier = {{++editions}, .seen = seen, &copying, read_for_copy, keep_piece};
    if (!raw_order_python(&copier.order, source->runtime, state, 1))
        return;
    raw_begin(&copier);
    raw_copy_python(&copier);
    raw_finish(&copier);
    SCOPED(raw_sample_deinit) struct raw_sample sample = {0};
    raw_sample_read(&sample, &(struct raw_copy){.chunks = (const uint8_t *)copying.chunks.data,
                                                copying.chunks.length});
    python_codes_clear(source->codes);
    struct python_naming_request request = {source->codes, &source->dump->tables};
    if (raw_sample_walk(&sample, source->runtime, state, 1,
                        copier.room.piece.flags & RAW_TOO_DEEP) == PYTHON_WALKED &&
        python_codes_adopt(source->codes, &sample.python, &sample.memory))
        print_stack(request.tables, python_name_stack(&request, &sample.python));
    python_codes_clear(source->codes);
    buffer_deinit(&copying.chunks);
}

static void sample_thread(const struct dump_source *source, const struct python_thread_state *state)
{
    struct python_frame frames[FRAME_ROOM];
    struct python_stack stack = {frames, FRAME_ROOM};
    SCOPED(python_memo_deinit) struct python_memo memo = {0};
    for (int tick = 0; tick < 2 && walk_moving(source->runtime, state, &stack); tick++) {
        python_memo_refresh(&memo, source->codes, &stack);
        python_name_stack(&(struct python_naming_request){source->codes, &source->dump->tables, 0,
                                                          stack.count, &memo},
                          &stack);
    }
    python_futex_is_gil(source->runtime, source->states, state->interpreter, state->ident);
    walk_copy(source, state);
}

void fuzz_python(const struct memory *memory)
{
    struct python_runtime runtime;
    SCOPED(python_threads_deinit) struct python_threads states = {0};
    if (!find_python(memory, &runtime, &states))
        return;
    python_threads_changed(&states, &runtime);
    SCOPED(dump_deinit) struct dump dump;
    dump_init(&dump, (struct dump_options){VALUE_LIMIT, .tasks = true});
    python_objects_deinit(&dump.objects);
    python_objects_init(&dump.objects, SMALL_BLOCK, 256);
    VECTOR_PUSH(&dump.processes, (struct dump_process){.command = strdup("job"),
                                                       .version = strdup(runtime.version)});
    struct dump_source source = {
        &dump, dump.processes.items, &runtime,
        python_codes_create(&runtime, &dump.tables, (struct python_files){0}), &states};

    SCOPED(python_thread_names_deinit) struct python_thread_names names = {0};
    VECTOR_EACH (thread, &states.threads) {
        sample_thread(&source, &thread->state);
        struct dump_thread walked = dump_walk_state(&source, thread);
        struct buffer name = {0};
        python_thread_name(&names, &runtime, thread->state.interpreter, walked.ident, &name);
        walked.name = name.data;
        VECTOR_PUSH(&source.process->threads, walked);
    }
    dump_add_tasks(&source);
    python_codes_destroy(source.codes);
    dump_write_text(&dump, (struct dump_style){0}, stdout);
    dump_write_json(&dump, stdout);
}

void fuzz_unwind(const struct memory *memory)
{
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene, memory);
    struct join join = {scene.context, &scene.space,
                        native_unwind(scene.context, &scene.space, &scene.copy)};
    struct python_naming_request request = {.tables = &scene.tables};
    struct python_runtime runtime;
    SCOPED(python_threads_deinit) struct python_threads states = {0};
    struct python_frame frames[FRAME_ROOM];
    struct python_stack stack = {frames, FRAME_ROOM};
    if (find_python(memory, &runtime, &states) &&
        walk_moving(&runtime, &states.threads.items[states.threads.count - 1].state, &stack)) {
        join.runtime = &runtime;
        request.codes = python_codes_create(&runtime, &scene.tables, (struct python_files){0});
        python_codes_refresh(request.codes, &stack);
    } else {
        stack.count = 0;
    }
    print_stack(&scene.tables, join_stacks(&join, &request, &stack));
    python_codes_destroy(request.codes);
}

/* Searching takes most of a run, so this begins with its result. Only what that bounds is kept. */
static bool load_jvm(const struct memory *memory, struct jvm_runtime *runtime)
{
    for (size_t done = 0; done < sizeof *runtime; done += sizeof(uint64_t))
        if (!memory_read(memory, FACT_JVM + done, (char *)runtime + done, sizeof(uint64_t)))
            return false;
    runtime->memory = memory;
    runtime->major = (uint16_t)runtime->major;
    runtime->heap_count = MIN(runtime->heap_count, JVM_HEAP_LIMIT);
    runtime->entry_count = MIN(runtime->entry_count, JVM_ENTRY_LIMIT);
    for (size_t i = 0; i < runtime->heap_count; i++)
        runtime->heaps[i].segment_bits = MIN(runtime->heaps[i].segment_bits, 16);
    for (size_t i = 0; i < sizeof runtime->flags; i++)
        ((uint8_t *)&runtime->flags)[i] &= 1;
    return true;
}

static bool give_anchor(void *given, struct jvm_anchor *anchor)
{
    *anchor = *(struct jvm_anchor *)given;
    return anchor->sp;
}

void fuzz_jvm(const struct memory *memory)
{
    struct jvm_runtime runtime;
    if (!load_jvm(memory, &runtime))
        return;
    SCOPED(scene_deinit) struct scene scene;
    scene_init(&scene, memory);
    struct jvm *jvm = jvm_create(&runtime);
    uint64_t thread = jvm_thread(jvm, (pid_t)memory_field(memory, FACT_THREAD, sizeof(pid_t)));
    uint64_t object = jvm_thread_object(jvm, thread);
    SCOPED(buffer_deinit) struct buffer name = {0};
    jvm_object_string(&jvm->objects, jvm_object_field(&jvm->objects, object, "name"), &name);
    flink_wait_of(&jvm->objects, object);
    printf("thread %s\n", buffer_string(&name));

    /* As a running thread, as a sleeper, and as one of which only the anchor is known. */
    struct jvm_anchor anchor = jvm_thread_anchor(jvm, thread);
    for (int way = 0; way < 3; way++) {
        if (way)
            scene.copy.registers.known &= 1U << REGISTER_SP;
        if (way == 2)
            scene.copy.registers.pc = 0;
        struct jvm_naming naming = {scene.context,
                                    &scene.space,
                                    &scene.tables,
                                    &scene.copy,
                                    clock_now(),
                                    false,
                                    way ? give_anchor : NULL,
                                    &anchor};
        print_stack(&scene.tables, jvm_name_stack(jvm, &naming));
    }
    jvm_destroy(jvm);
}

void fuzz_search(const struct memory *memory)
{
    SCOPED(buffer_deinit) struct buffer maps = {0};
    image_read_maps(memory, &maps);
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    mappings_parse(maps.data, &mappings);
    struct error error;
    struct python_runtime python;
    struct jvm_runtime jvm;
    if (python_runtime_find(&python, memory, &mappings, "", &error) == PYTHON_FOUND)
        printf("python %s\n", python.version);
    else if (jvm_runtime_find(&jvm, memory, &mappings, &error) == JVM_FOUND)
        printf("java %s\n", jvm.version);
}

void fuzz_core(struct reader input)
{
    SCOPED_CLOSE int file = file_holding(input.data, input.length);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    SCOPED(dump_deinit) struct dump dump;
    dump_init(&dump, (struct dump_options){VALUE_LIMIT, .tasks = true});
    struct error error;
    if (dump_core(&dump, path, &error))
        dump_write_text(&dump, (struct dump_style){0}, stdout);
    else
        puts(error.message);
}

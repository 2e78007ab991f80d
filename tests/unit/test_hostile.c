/* Memory that a job could craft so that bounded loops, one inside another, would never end. */
#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "memory/ledger_parts.h"
#include "recorder/allocations_program.h"
#include "runtime/jvm/walker.h"
#include "runtime/python/codes.h"
#include "runtime/python/task_list.h"
#include "unit.h"

enum {
    VERSION = 0x030c00f0,
    BASE = 1 << 30,
    MANY = 16384,
};

/* An address space without end, which fails the test once too much has been asked of it. */
struct endless {
    size_t (*fill)(const struct endless *endless, const struct memory_range *range);
    int64_t bytes_left;
    struct memory memory;
    struct python_runtime runtime;
};

static int gather(void *context, struct memory_range *ranges, size_t count)
{
    struct endless *endless = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        if ((endless->bytes_left -= (int64_t)range->length) < 0)
            fail();
        range->copied = endless->fill(endless, range);
    }
    return 0;
}

static void open_endless(struct endless *endless)
{
    endless->memory = (struct memory){endless, gather};
    endless->runtime.memory = &endless->memory;
    assert_true(python_layout_load(&endless->runtime.layout, &endless->memory, 0, VERSION,
                                   &(struct error){0}));
}

static void put(const struct memory_range *range, int32_t offset, uint64_t value)
{
    if ((size_t)offset + sizeof value <= range->length)
        memcpy((char *)range->destination + offset, &value, sizeof value);
}

/* Every code object has the same name, and the same line table of 4 MiB. */
static size_t fill_code(const struct endless *endless, const struct memory_range *range)
{
    const struct python_layout *layout = &endless->runtime.layout;
    const uint64_t type = 0x10000, text = 0x20000, table = 0x30000;
    memset(range->destination, 0, range->length);
    if (range->address >= BASE) {
        put(range, layout->object_type, type);
        put(range, layout->object_size, 100);
        put(range, layout->code_qualified_name, text);
        put(range, layout->code_file, text);
        put(range, layout->code_line_table, table);
    } else if (range->address == text) {
        put(range, layout->string_state, 1 << 2 | layout->string_compact | layout->string_ascii);
    } else if (range->address == table + layout->object_size) {
        put(range, 0, 4 * MIB);
    } else if (range->address == type + layout->type_name) {
        put(range, 0, type);
    } else if (range->address == type) {
        memcpy(range->destination, "code", sizeof "code");
    }
    return range->length;
}

TEST(one_stack_cannot_fill_memory_with_line_tables)
{
    struct endless endless = {fill_code, 64 * MIB};
    open_endless(&endless);
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    static struct python_frame frames[MANY];
    for (size_t i = 0; i < MANY; i++)
        frames[i].code = BASE + i * KIB;
    struct python_codes *codes =
        python_codes_create(&endless.runtime, &tables, (struct python_files){0});
    python_codes_refresh(codes, &(struct python_stack){frames, MANY, MANY});
    python_codes_destroy(codes);
    assert_true(endless.bytes_left < (int64_t)(32 * MIB));
}

/* Each node of 16 bytes is linked with its neighbours. */
static size_t fill_ring(const struct endless *endless, const struct memory_range *range)
{
    (void)endless;
    put(range, 0, range->address + 16);
    put(range, 8, range->address - 16);
    return range->length;
}

TEST(threads_cannot_each_have_an_endless_ring_of_tasks)
{
    struct endless endless = {fill_ring, 128 * MIB};
    open_endless(&endless);
    endless.runtime.layout.thread_interpreter = 0;
    SCOPED(python_objects_deinit) struct python_objects objects;
    python_objects_init(&objects, 16, 4);
    python_objects_reset(&objects, &endless.runtime);
    SCOPED(python_threads_deinit) struct python_threads threads = {0};
    for (size_t i = 0; i < MANY; i++)
        VECTOR_PUSH(&threads.threads, (struct python_thread){{BASE, BASE + 16}});
    SCOPED(python_task_list_deinit) struct python_task_list list = {.offsets.task_size = 1};
    python_task_list_read(&list, &objects, &threads);
    assert_true(list.incomplete && list.tasks.count);
}

/* An image with a gigabyte of data. */
static size_t fill_image(const struct endless *endless, const struct memory_range *range)
{
    (void)endless;
    Elf64_Ehdr file = {{ELFMAG0, 'E', 'L', 'F', ELFCLASS64}, .e_phoff = sizeof file, .e_phnum = 1};
    Elf64_Phdr segment = {PT_LOAD, PF_W, .p_memsz = BASE};
    if (range->length != sizeof file && range->length != sizeof segment)
        return 0;
    memcpy(range->destination, range->length == sizeof file ? (void *)&file : &segment,
           range->length);
    return range->length;
}

TEST(the_search_for_python_ends_however_many_images_there_are)
{
    struct endless endless = {fill_image, 2048 * MIB};
    open_endless(&endless);
    SCOPED(mappings_deinit) mapping_list mappings = {0};
    for (uint64_t i = 1; i <= MANY; i++)
        mappings_add(&mappings, i * BASE, (i + 1) * BASE, 0, "/libpython.so");
    assert_int_equal(
        python_runtime_find(&endless.runtime, &endless.memory, &mappings, "", &(struct error){0}),
        PYTHON_ABSENT);
    assert_true(endless.bytes_left < (int64_t)(1536 * MIB));
}

static const struct jvm_blob *only_blob(void *blob, uint64_t pc)
{
    (void)pc;
    return blob;
}

static bool no_way_out(void *context, const struct jvm_blob *blob, uint64_t pc, bool is_interrupted,
                       struct jvm_way_out *way)
{
    (void)context, (void)blob, (void)pc, (void)is_interrupted, (void)way;
    return false;
}

static bool anchor_at_the_top(void *context, struct jvm_anchor *anchor)
{
    (void)context;
    *anchor = (struct jvm_anchor){UINT64_MAX - 15, UINT64_MAX, BASE};
    return true;
}

TEST(a_java_frame_at_the_end_of_the_address_space)
{
    struct jvm_range code = {BASE, BASE + KIB};
    struct jvm_runtime runtime = {.heaps = {{code}}, .heap_count = 1};
    struct jvm_walker walker = {
        &runtime, .code = {&(struct jvm_blob){.range = code}, only_blob, NULL, no_way_out},
        anchor_at_the_top};
    SCOPED_FREE struct jvm_stack *stack = heap_allocate(1, sizeof *stack);
    jvm_walk(&walker, &(struct registers){0}, stack);
    assert_true(stack->has_met_java && !stack->has_java_root);
}

TEST(the_ledger_refuses_mappings_without_end)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    struct ledger *ledger = ledger_create(&tables, (struct sink){0});
    struct ledger_process *process = ledger_begin(ledger, getpid(), 0, 0, 0);
    struct allocation mapping = {BASE, MIB / 2, .allocator = ALLOCATOR_MMAP};
    for (size_t i = 0; i < LEDGER_SPAN_LIMIT; i++, mapping.address += MIB)
        assert_true(ledger_allocate(process, &mapping));
    assert_false(ledger_allocate(process, &mapping));
    ledger_unmap(process, BASE + MIB / 8, MIB / 8, false);
    assert_int_equal(process->mappings.count, LEDGER_SPAN_LIMIT);
    ledger_unmap(process, BASE, MIB, false);
    assert_true(ledger_allocate(process, &mapping));
    ledger_destroy(ledger);
}

static void add_word(struct buffer *ring, uint64_t operand, enum alloc_kind kind)
{
    buffer_add(ring, &(uint64_t){operand << ALLOC_KIND_BITS | kind}, sizeof operand);
}

TEST(a_drain_ends_where_each_record_renames_a_deep_stack)
{
    const size_t capacity = 1 << 19, depth = 1024;
    SCOPED(buffer_deinit) struct buffer ring = {0};
    buffer_extend(&ring, ALLOC_HEADER_SIZE);
    add_word(&ring, VERSION, ALLOC_PYTHON_RUNTIME);
    memset(buffer_extend(&ring, 8 + ALLOC_PYTHON_TABLE_SIZE), 0, 8 + ALLOC_PYTHON_TABLE_SIZE);
    add_word(&ring, alloc_stack_operand(0, depth, false), ALLOC_PYTHON_STACK);
    size_t size = depth * sizeof(struct alloc_python_frame);
    memset(buffer_extend(&ring, size), 2, size);
    for (size_t i = 0; i < capacity / 4; i++) {
        add_word(&ring, alloc_stack_operand(depth, 0, i % 2), ALLOC_PYTHON_STACK);
        add_word(&ring, BASE, ALLOC_MALLOC);
        add_word(&ring, 1, 0);
    }
    struct alloc_header header = {ALLOC_MAGIC, getpid(),
                                  .written = (ring.length - ALLOC_HEADER_SIZE) / 8};
    memcpy(ring.data, &header, sizeof header);
    char path[] = "ring-XXXXXX";
    SCOPED_CLOSE int file = mkstemp(path);
    assert_true(file_write(file, ring.data, ring.length));
    assert_int_equal(ftruncate(file, (off_t)(ALLOC_HEADER_SIZE + capacity * 8)), 0);

    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    static uint64_t batch[ALLOC_BATCH_WORDS];
    struct alloc_setting setting = {ledger_create(&tables, (struct sink){0}),
                                    &(struct journal){&tables}, .batch = batch};
    struct alloc_program *program = alloc_program_create(&setting, AT_FDCWD, path, capacity);
    assert_in_range(alloc_program_drain(program, 0, false), size / 8, header.written / 2);
    assert_false(program->ring.is_damaged);
    alloc_program_destroy(program);
    ledger_destroy(setting.ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_stack_cannot_fill_memory_with_line_tables),
        cmocka_unit_test(threads_cannot_each_have_an_endless_ring_of_tasks),
        cmocka_unit_test(the_search_for_python_ends_however_many_images_there_are),
        cmocka_unit_test(a_java_frame_at_the_end_of_the_address_space),
        cmocka_unit_test(the_ledger_refuses_mappings_without_end),
        cmocka_unit_test(a_drain_ends_where_each_record_renames_a_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Machine code, and the tables that describe it. */
#include "base/heap.h"
#include "base/scope.h"
#include "image.h"
#include "runtime/native/code_rule.h"
#include "runtime/native/dwarf_lines.h"
#include "runtime/native/instruction.h"
#include "runtime/native/plt.h"
#include "runtime/python/line_table.h"

enum {
    BASE = 0x100000,
    STEPS = 12, /* The addresses that are asked about. */
    FRAME_ROOM = 16,
};

static struct reader rest_of(struct reader *input)
{
    return reader_slice(input, reader_remaining(input));
}

void fuzz_python_lines(struct reader input)
{
    uint32_t first_line = reader_u32(&input);
    int32_t offset = (int32_t)reader_u32(&input);
    struct reader table = rest_of(&input);
    for (int minor = 9; minor <= 11; minor++)
        printf("line %u\n", python_line_at(minor, table, first_line, offset));
}

void fuzz_dwarf_lines(struct reader input)
{
    uint64_t address = reader_u64(&input);
    struct reader strings = reader_slice(&input, reader_u8(&input));
    struct line_sections sections = {rest_of(&input), strings, strings};
    struct line_program program;
    if (!line_program_init(&program, &sections, 0, address % 2 ? NULL : "/folder"))
        return;
    SCOPED(line_index_deinit) struct line_index index = {0};
    SCOPED(buffer_deinit) struct buffer path = {0};
    for (uint64_t step = 0; step < STEPS; step++) {
        uint64_t file = step;
        uint32_t line = 0;
        line_program_find(&program, &index, address + step * step, &file, &line);
        line_program_file(&program, file, &path);
        printf("%s:%u\n", buffer_string(&path), line);
    }
}

static const struct unwind_rule *same_rule(void *rule, struct rule_request request)
{
    return request.by_stack_pointer ? NULL : rule;
}

static bool is_even(void *context, uint64_t pc, bool is_guess)
{
    (void)context;
    return pc % 2 == is_guess;
}

/* The stack is any bytes, and every register points into it. */
static void unwind_by(const struct unwind_rule *rule, struct reader stack)
{
    struct unwinder unwinder = {BASE, stack.data, stack.length, {(void *)rule, same_rule, is_even}};
    struct native_frame frames[FRAME_ROOM];
    struct unwinding unwinding = {{BASE}, true, frames, .room = FRAME_ROOM};
    for (size_t i = 0; i < REGISTER_COUNT; i++)
        registers_set(&unwinding.registers, i, BASE + (i == REGISTER_SP ? 0 : 8 * i));
    unwind(&unwinder, &unwinding);
    printf("%zu frames\n", unwinding.count);
}

static void follow_table(const struct memory *memory, const struct eh_frame *table,
                         uint64_t address, struct reader stack)
{
    SCOPED(buffer_deinit) struct buffer scratch = {0};
    struct unwind_rule rule;
    for (uint64_t step = 0; step < STEPS; step++)
        if (eh_frame_find_rule(memory, table, address + step * step * step, &scratch, &rule,
                               &(struct function_extent){0}))
            unwind_by(&rule, stack);
}

/* The input is an offset to ask about, then .eh_frame_hdr and .eh_frame, or the latter alone. */
void fuzz_call_frames(struct reader input)
{
    uint64_t address = BASE + reader_u64(&input);
    struct reader sections = rest_of(&input);
    SCOPED(image_deinit) struct image image;
    image_init_flat(&image, sections, BASE);
    follow_table(&image.memory, &(struct eh_frame){BASE}, address, sections);
    SCOPED(eh_frame_deinit) struct eh_frame made = {0};
    eh_frame_make_index(&made, &image.memory, BASE, sections.length);
    follow_table(&image.memory, &made, address, sections);
}

void fuzz_instructions(struct reader input)
{
    static struct code_search *search;
    search = search ? search : code_search_create();
    uint64_t pc = BASE + reader_u8(&input);
    struct reader code = rest_of(&input);
    SCOPED(image_deinit) struct image image;
    /* The last instruction may run into memory that cannot be read. */
    uint64_t start = BASE + (pc % 2 ? MEMORY_PAGE - code.length % MEMORY_PAGE : 0);
    pc = start + (pc - BASE) / 2;
    image_init_flat(&image, code, start);
    for (uint64_t at = start; at < start + MIN(code.length, 32); at++) {
        struct instruction found = instruction_decode(&image.memory, at);
        REQUIRE(found.effect_count <= ARRAY_LENGTH(found.effects));
    }
    instruction_call_before(&image.memory, pc);
    instruction_is_outermost(&image.memory, pc);
    instruction_ends_signal(&image.memory, pc);
    printf("%zu foreign\n", decode_foreign(&image.memory, start, MIN(code.length, 32)));

    for (int follows_call = 0; follows_call < 2; follows_call++) {
        struct code_place place = {&image.memory, pc, follows_call};
        struct unwind_rule rule;
        if (code_rule_infer(search, place, &rule))
            unwind_by(&rule, code);
        rule = (struct unwind_rule){{RULE_REGISTER, REGISTER_FP, .value = 16},
                                    .return_register = calling_convention.return_register};
        rule.saved[rule.return_register] = (struct register_rule){RULE_AT_OFFSET, .value = -8};
        rule.saved[REGISTER_FP] = (struct register_rule){RULE_AT_OFFSET, .value = -16};
        if (code_rule_rebase(search, place, (struct function_extent){start, start + code.length},
                             &rule))
            unwind_by(&rule, code);
    }
}

static uint64_t address_in(const struct elf_file *file, uint64_t step)
{
    Elf64_Shdr section = {0};
    if (step >= 2 || !elf_file_find(file, ".plt", &section))
        elf_file_find(file, ".text", &section);
    return section.sh_addr + (step < 2 ? 16 + 16 * step : section.sh_size / STEPS * step);
}

/* The product maps its files, and ASan sees a read past the end only on the heap. */
static void read_from_heap(const struct elf_file *file)
{
    SCOPED(symbol_table_deinit) struct symbol_table own = {0};
    SCOPED(symbol_table_deinit) struct symbol_table dynamic = {0};
    symbol_table_init(&own, file, SHT_SYMTAB);
    symbol_table_init(&dynamic, file, SHT_DYNSYM);
    for (uint64_t step = 0; step < STEPS; step++) {
        symbol_table_find(&own, address_in(file, step));
        symbol_table_find(&dynamic, address_in(file, step));
        plt_target(file, &dynamic, address_in(file, step));
    }
}

/* The input is a library's file, and also its image in memory. */
void fuzz_elf(struct reader input)
{
    SCOPED(elf_file_deinit) struct elf_file file = {0};
    uint8_t *copy = memcpy(heap_allocate(input.length, 1), input.data, input.length);
    if (!elf_file_adopt(&file, copy, input.length))
        return;
    read_from_heap(&file);

    SCOPED(image_deinit) struct image image;
    image_init_flat(&image, input, BASE);
    struct native_module module = {"/fuzz/libjob.so", .base = BASE};
    if (loaded_image_init(&module.image, &image.memory, BASE)) {
        loaded_image_symbol(&module.image, "outer");
        follow_table(&image.memory, &(struct eh_frame){module.image.unwind_index},
                     BASE + address_in(&file, 2), input);
    }
    module.build_id_length = MIN(file.build_id.length, BUILD_ID_LIMIT);
    if (module.build_id_length)
        memcpy(module.build_id, file.build_id.data, module.build_id_length);
    files_offer("libjob.so", input.data, input.length);
    struct symbol_store *store = symbol_store_create();
    struct symbol_file *symbols =
        symbol_file_acquire(store, &(struct process){.directory = -1}, &module);
    for (uint64_t step = 0; step < STEPS; step++) {
        struct symbol_place places[SYMBOL_PLACE_LIMIT];
        size_t count = symbol_file_lookup(symbols, address_in(&file, step), places, &(bool){0});
        for (size_t i = 0; i < count; i++)
            printf("%s %s:%u\n", places[i].name, places[i].file ? places[i].file : "",
                   places[i].line);
    }
    symbol_file_release(symbols);
    symbol_store_destroy(store);
}

/*
 * Rules that are inferred from the code, held against the compiler's own tables at every
 * instruction of the libraries that are loaded here.
 */
#include <link.h>

#include "base/buffer.h"
#include "runtime/native/code_rule.h"
#include "runtime/native/eh_frame.h"
#include "runtime/native/instruction.h"
#include "unit.h"

enum {
    SHARE = 5 /* Every so many instructions are tried. */
};

struct image {
    const char *name;
    uint64_t start, end, code_start, code_end, index;
};

struct score {
    size_t tried, compared, wrong, missed;
};

/* The image has holes, and its redzones are of no concern. */
__attribute__((no_sanitize("address"))) static int gather(void *context,
                                                          struct memory_range *ranges, size_t count)
{
    const struct image *image = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        bool is_inside = range->address >= image->start && range->address < image->end;
        range->copied = is_inside ? MIN(range->length, image->end - range->address) : 0;
        for (size_t i = 0; i < range->copied; i++)
            ((uint8_t *)range->destination)[i] = ((volatile uint8_t *)(uintptr_t)range->address)[i];
    }
    return 0;
}

static int find_image(struct dl_phdr_info *loaded, size_t size, void *context)
{
    (void)size;
    struct image *image = context;
    if (!strstr(loaded->dlpi_name, image->name))
        return 0;
    for (size_t i = 0; i < loaded->dlpi_phnum; i++) {
        const Elf64_Phdr *header = &loaded->dlpi_phdr[i];
        uint64_t start = loaded->dlpi_addr + header->p_vaddr;
        if (header->p_type == PT_GNU_EH_FRAME)
            image->index = start;
        if (header->p_type != PT_LOAD || header->p_flags & PF_W)
            continue;
        image->end = start + header->p_memsz;
        if (header->p_flags & PF_X) {
            image->start = image->code_start = start;
            image->code_end = image->end;
        }
    }
    return 1;
}

/* Two rules may find the same frame through different registers. */
static bool is_comparable(const struct unwind_rule *one, const struct unwind_rule *other)
{
    return one->frame.kind == other->frame.kind && one->frame.source == other->frame.source;
}

/* A register that has been saved but not changed yet is in both places. */
static bool agrees(const struct unwind_rule *inferred, const struct unwind_rule *table)
{
    for (size_t number = 0; number < REGISTER_COUNT; number++) {
        struct register_rule ours = inferred->saved[number];
        struct register_rule theirs = table->saved[number];
        if (ours.kind == RULE_AT_OFFSET && theirs.kind == RULE_AT_OFFSET &&
            ours.value != theirs.value)
            return false;
    }
    return inferred->frame.value == table->frame.value;
}

static struct score score_image(const char *name)
{
    struct image image = {name};
    assert_true(dl_iterate_phdr(find_image, &image));
    struct memory memory = {&image, gather};
    struct code_search *search = code_search_create();
    struct buffer scratch = {0};
    struct score score = {0};
    struct instruction last = {FLOW_STOP};
    size_t seen = 0;
    for (uint64_t pc = image.code_start; pc < image.code_end; pc = MAX(last.next, pc + 1)) {
        struct code_place place = {&memory, pc, last.flow == FLOW_CALL};
        /* What follows a jump may be padding, which no thread is ever in. */
        bool is_reached = (last.flow == FLOW_ON && last.effect_count) || last.flow == FLOW_BRANCH ||
                          place.follows_call;
        last = instruction_decode(&memory, pc);
        struct unwind_rule table, inferred;
        struct function_extent function;
        if (!is_reached || seen++ % SHARE ||
            !eh_frame_find_rule(&memory, &(struct eh_frame){image.index}, pc - place.follows_call,
                                &scratch, &table, &function))
            continue;
        score.tried++;
        if (!code_rule_infer(search, place, &inferred)) {
            score.missed++;
        } else if (is_comparable(&inferred, &table)) {
            score.compared++;
            score.wrong += !agrees(&inferred, &table);
        }
    }
    buffer_deinit(&scratch);
    code_search_destroy(search);
    print_message("%s: of %zu, %zu have no rule; of %zu compared, %zu differ\n", name, score.tried,
                  score.missed, score.compared, score.wrong);
    return score;
}

TEST(the_c_library_agrees_with_its_tables)
{
    struct score score = score_image("/libc.so");
    assert_true(score.compared > 10000);
    assert_true(score.missed < score.tried / 10);
    /* Some of its assembly has tables that are wrong. */
    assert_true(score.wrong < score.compared / 300);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_c_library_agrees_with_its_tables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

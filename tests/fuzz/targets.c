#include "base/text.h"
#include "fuzz.h"
#include "image.h"

static const struct fuzz_target targets[] = {
    {"recording", fuzz_recording, .mutate = mutate_records},
    {"import", fuzz_import},
    {"proc", fuzz_proc},
    {"job_files", fuzz_job_files},
    {"network", fuzz_network},
    {"gathered", fuzz_gathered},
    {"core", fuzz_core},
    {"ring", fuzz_ring, .mutate = mutate_words},
    {"python_lines", fuzz_python_lines},
    {"dwarf_lines", fuzz_dwarf_lines},
    {"call_frames", fuzz_call_frames},
    {"instructions", fuzz_instructions},
    {"elf", fuzz_elf, .mutate = mutate_words},
    {"python", .walk = fuzz_python, mutate_image},
    {"jvm", .walk = fuzz_jvm, mutate_image},
    {"unwind", .walk = fuzz_unwind, mutate_image},
    {"search", .walk = fuzz_search, mutate_image},
};

const struct fuzz_target *fuzz_choose(int count, char **arguments)
{
    const char *option = "--target=";
    bool is_given = count > 1 && text_starts_with(arguments[1], option);
    for (size_t i = 0; is_given && i < ARRAY_LENGTH(targets); i++)
        if (strcmp(arguments[1] + strlen(option), targets[i].name) == 0)
            return &targets[i];
    for (size_t i = 0; i < ARRAY_LENGTH(targets); i++)
        puts(targets[i].name);
    exit(count > 1 ? 2 : 0);
}

void fuzz_run(const struct fuzz_target *target, const uint8_t *data, size_t size)
{
    if (target->parse) {
        target->parse(reader_over(data, size));
    } else {
        struct image image;
        image_init(&image, reader_over(data, size));
        target->walk(&image.memory);
        image_deinit(&image);
    }
    files_withdraw();
}

void broken_promise(const char *condition)
{
    fprintf(stderr, "this does not hold: %s\n", condition);
    abort();
}

/* The fuzzing targets, and what they share. Each prints what it has understood of its input. */
#pragma once

#include "base/reader.h"
#include "target/memory.h"

typedef size_t mutator(uint8_t *data, size_t size, size_t room);

struct fuzz_target {
    const char *name;
    void (*parse)(struct reader input);
    void (*walk)(const struct memory *memory); /* Instead, where the input is an image. */
    mutator *mutate;                           /* NULL leaves that to libFuzzer. */
};

/* The one that `--target=NAME` names, as the first argument. Else it lists them and exits. */
const struct fuzz_target *fuzz_choose(int count, char **arguments);
void fuzz_run(const struct fuzz_target *target, const uint8_t *data, size_t size);

void fuzz_recording(struct reader input);
void fuzz_import(struct reader input);
void fuzz_proc(struct reader input);
void fuzz_job_files(struct reader input);
void fuzz_network(struct reader input);
void fuzz_gathered(struct reader input);
void fuzz_core(struct reader input);
void fuzz_ring(struct reader input);
void fuzz_python_lines(struct reader input);
void fuzz_dwarf_lines(struct reader input);
void fuzz_call_frames(struct reader input);
void fuzz_instructions(struct reader input);
void fuzz_elf(struct reader input);

void fuzz_python(const struct memory *memory);
void fuzz_jvm(const struct memory *memory);
void fuzz_unwind(const struct memory *memory);
void fuzz_search(const struct memory *memory);

/* The decoder of the processor that this is not built for. Returns how many it knew. */
size_t decode_foreign(const struct memory *code, uint64_t start, size_t length);

/* These keep the shape of their input, which changing bytes at random would mostly break. */
mutator mutate_records, mutate_words, mutate_image;

/* libFuzzer's own, for a part of an input. */
extern mutator *mutate_bytes;

enum {
    OPTION_BYTES = 8 /* They come before a profile or a ring, and choose what is done with it. */
};

/* For a property that the product promises of any input. */
#define REQUIRE(condition) ((condition) ? (void)0 : broken_promise(#condition))
_Noreturn void broken_promise(const char *condition);

/* A descriptor at the start of a file in memory. */
int file_holding(const void *data, size_t length);

/*
 * While any file is on offer, the product finds it in every folder of /proc, of a cgroup and of a
 * process's root, and nothing else there. Both arguments are borrowed until fuzz_run returns.
 */
void files_offer(const char *name, const void *data, size_t length);
void files_withdraw(void);

/*
 * An address space as an input: chunks in order of address, each an address (u64), a length (u32)
 * and that many bytes. A page that has a chunk can be read, and the rest of it is zeroes.
 *
 * What the kernel would tell us of the process lies at addresses that no process uses.
 */
#pragma once

#include "base/vector.h"
#include "fuzz.h"
#include "runtime/native/native_stack.h"

enum {
    FACT_PYTHON = 0x1000,    /* The address of _PyRuntime, and the minor version. */
    FACT_THREAD = 0x2000,    /* One thread's id, */
    FACT_REGISTERS = 0x2008, /* and its struct registers. */
    FACT_JVM = 0x3000,       /* A struct jvm_runtime. */
    FACT_MAPS = 0x10000,     /* The text of /proc/PID/maps. */
    FACTS_END = 0x20000,
};

struct chunk {
    uint64_t address;
    const uint8_t *bytes;
    size_t length;
};

/* It refers to itself, and borrows the input. */
struct image {
    struct memory memory;
    VECTOR(struct chunk) chunks;
};

void image_init(struct image *image, struct reader input);
void image_deinit(struct image *image);

/* For an input that is all one piece of memory. */
void image_init_flat(struct image *image, struct reader input, uint64_t address);

/* `text` is empty. */
void image_read_maps(const struct memory *memory, struct buffer *text);

/* Stops the thread, and writes what the target reads of its process to `path`. */
void capture_image(const struct fuzz_target *target, pid_t pid, pid_t tid, const char *path);

/* What the recorder has at hand when it names a native stack. It refers to itself. */
struct scene {
    struct process process;
    struct buffer maps;
    struct tables tables;
    struct native_context *context;
    struct address_space space;
    struct native_copy copy;
};

void scene_init(struct scene *scene, const struct memory *memory);
void scene_deinit(struct scene *scene);

/* Leaf first, on one line. */
void print_stack(const struct tables *tables, stack_id stack);

/* One code object: what it says, and whether it is still the object at its address. */
#pragma once

#include "runtime/python/strings.h"

enum {
    PYTHON_CODE_TEXTS = 3, /* The name, the file and the line table. */
    PYTHON_CODE_CHECK_LIMIT = 32,
};

struct python_code {
    uint64_t address;
    uint32_t first_line;
    uint32_t bytecode_size;
    int64_t first_traceable; /* An offset. A frame short of it is still being set up. */
    struct buffer line_table;

    /* A hash of the fields that never change and, unless one of them is unique, of the texts. */
    uint64_t identity;
    uint64_t head_hash; /* Of those fields alone. It is set even where reading fails. */
    struct python_code_witness {
        uint64_t address;
        uint32_t length;
    } witnesses[PYTHON_CODE_TEXTS];
};

/*
 * Fails unless a living code object is at `address`. `*code_type` remembers the type's address
 * between calls, and starts as 0. `code` is initialised either way.
 */
bool python_code_read(struct python_code *code, const struct python_runtime *runtime,
                      uint64_t address, uint64_t *code_type, struct buffer *name,
                      struct buffer *file);
void python_code_deinit(struct python_code *code);

/* How much of the object is read, and where in that the name is that we show. */
size_t python_code_head_size(const struct python_layout *layout);
int32_t python_code_name_field(const struct python_layout *layout);

/* Sets `same[i]` for up to PYTHON_CODE_CHECK_LIMIT objects, with few system calls. */
void python_code_check(const struct python_runtime *runtime, const struct python_code *const *codes,
                       size_t count, bool *same);

uint32_t python_code_line(const struct python_code *code, const struct python_runtime *runtime,
                          int64_t offset);

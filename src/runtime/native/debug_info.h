/* Source lines and inlined calls, from DWARF. Call these under fault_guard_run. */
#pragma once

#include "base/buffer.h"
#include "runtime/native/elf_file.h"

struct debug_place {
    const char *symbol; /* Perhaps mangled; NULL if unknown. Valid until the next lookup. */
    struct buffer file; /* Empty if unknown. The caller's to reuse and release. */
    uint32_t line, first_line;
};

struct debug_info;

struct debug_info *debug_info_create(void);
void debug_info_destroy(struct debug_info *info);

/*
 * `shared` is from dwz, and may be empty. Both are borrowed. Returns how many bytes it has
 * unpacked, which is at most `limit`. After a failure every lookup finds nothing.
 */
size_t debug_info_load(struct debug_info *info, const struct elf_file *file,
                       const struct elf_file *shared, size_t limit);

/* How many bytes a lookup of this address would have to read first. It touches no file. */
size_t debug_info_backlog(const struct debug_info *info, uint64_t address);

/* Roughly what libdw and we have allocated for lookups. */
size_t debug_info_working_size(const struct debug_info *info);

/* Frees most of that. Later lookups read again what they need. */
void debug_info_shrink(struct debug_info *info);

/* The innermost call first. The last is always the function that the others were inlined into. */
size_t debug_info_lookup(struct debug_info *info, uint64_t address, struct debug_place *places,
                         size_t limit);

/* Compressed parts of ELF files. A few bytes can claim any size, so the caller sets a limit. */
#pragma once

#include "runtime/native/elf_file.h"

/* What a section with SHF_COMPRESSED says that it holds. */
uint64_t unpacked_section_size(struct reader packed);

/* From zlib or Zstandard. Fails unless it fills `out` exactly. */
bool unpack_section(struct reader packed, uint8_t *out, size_t length);

/* The ELF file in .gnu_debugdata, if it is at most `limit` bytes. */
bool unpack_mini_debug_info(const struct elf_file *file, size_t limit, struct elf_file *inner);

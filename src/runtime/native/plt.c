#include "runtime/native/plt.h"

/* A sparse file can be of any size at no cost to its maker. */
#define RELOCATIONS_LIMIT (64 * MIB)

/* A stub is `jmp *slot(%rip)`, perhaps after endbr64 and a bnd prefix. Returns the slot, or 0. */
static uint64_t x86_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
    const uint64_t endbr64 = 0xfa1e0ff3, bnd = 0xf2, jump = 0x25ff;
    struct reader code = elf_file_contents(file, section);
    size_t size = section->sh_entsize == 8 ? 8 : 16;
    size_t at = (address - section->sh_addr) / size * size;
    at += reader_field(&code, at, 4) == endbr64 ? 4 : 0;
    at += reader_field(&code, at, 1) == bnd;
    int32_t distance = (int32_t)reader_field(&code, at + 2, 4);
    if (reader_field(&code, at, 2) != jump || code.failed)
        return 0;
    return section->sh_addr + at + 6 + (uint64_t)distance;
}

/* `adrp x16, PAGE; ldr x17, [x16, OFFSET]`, perhaps after `bti c`. Stubs differ in length. */
static uint64_t arm64_slot(const struct elf_file *file, const Elf64_Shdr *section, uint64_t address)
{
    const uint64_t bti = 0xd503245f, adrp = 0x90000010, ldr = 0xf9400211;
    const size_t word = 4, longest = 6 * word;
    struct reader code = elf_file_contents(file, section);
    size_t from = (address - section->sh_addr) / word * word;
    from += reader_field(&code, from, word) == bti ? word : 0;
    for (size_t at = from; from - at < longest && !code.failed; at -= word) {
        uint64_t first = reader_field(&code, at, word);
        if ((first & 0x9f00001f) != adrp)
            continue;
        uint64_t second = reader_field(&code, at + word, word);
        int64_t pages = ((int64_t)(first << 40) >> 45) * 4 + (int64_t)(first >> 29 & 3);
        uint64_t page = (((section->sh_addr + at) >> 12) + (uint64_t)pages) << 12;
        return (second & 0xffc003ff) == ldr ? page + (second >> 10 & 0xfff) * 8 : 0;
    }
    return 0;
}

static size_t symbol_for_slot(const struct elf_file *file, uint64_t slot)
{
    static const char *const tables[] = {".rela.plt", ".rela.dyn"};
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
        struct reader table = elf_file_named_contents(file, tables[i]);
        table.length = MIN(table.length, RELOCATIONS_LIMIT);
        for (const uint8_t *bytes; (bytes = reader_bytes(&table, sizeof(Elf64_Rela)));) {
            Elf64_Rela relocation;
            memcpy(&relocation, bytes, sizeof relocation);
            if (relocation.r_offset == slot)
                return ELF64_R_SYM(relocation.r_info);
        }
    }
    return 0;
}

const char *plt_target(const struct elf_file *file, const struct symbol_table *dynamic_symbols,
                       uint64_t address)
{
    static const char *const names[] = {".plt", ".plt.sec", ".plt.got"};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        Elf64_Shdr section;
        if (!elf_file_find(file, names[i], &section) ||
            address - section.sh_addr >= section.sh_size)
            continue;
        uint64_t slot = file->header.e_machine == EM_AARCH64 ? arm64_slot(file, &section, address)
                                                             : x86_slot(file, &section, address);
        return slot ? symbol_table_name(dynamic_symbols, symbol_for_slot(file, slot)) : NULL;
    }
    return NULL;
}

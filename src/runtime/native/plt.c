#include "runtime/native/plt.h"

/* A stub is `jmp *slot(%rip)`, perhaps after endbr64 and a bnd prefix. Returns the slot, or 0. */
static uint64_t slot_of_stub(const struct elf_file *file, const Elf64_Shdr *section,
                             uint64_t address)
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

static size_t symbol_for_slot(const struct elf_file *file, uint64_t slot)
{
    static const char *const tables[] = {".rela.plt", ".rela.dyn"};
    for (size_t i = 0; i < ARRAY_LENGTH(tables); i++) {
        struct reader table = elf_file_named_contents(file, tables[i]);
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
    if (file->header.e_machine != EM_X86_64)
        return NULL;
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        Elf64_Shdr section;
        if (!elf_file_find(file, names[i], &section) ||
            address - section.sh_addr >= section.sh_size)
            continue;
        uint64_t slot = slot_of_stub(file, &section, address);
        return slot ? symbol_table_name(dynamic_symbols, symbol_for_slot(file, slot)) : NULL;
    }
    return NULL;
}

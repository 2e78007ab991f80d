#include "runtime/native/dwarf_sections.h"

#include "base/heap.h"
#include "runtime/native/unpacking.h"

static const char *const section_names[SECTION_COUNT] = {
    [SECTION_INFO] = ".debug_info",
    [SECTION_ABBREVIATIONS] = ".debug_abbrev",
    [SECTION_STRINGS] = ".debug_str",
    [SECTION_STRING_OFFSETS] = ".debug_str_offsets",
    [SECTION_ADDRESSES] = ".debug_addr",
    [SECTION_RANGES] = ".debug_ranges",
    [SECTION_RANGE_LISTS] = ".debug_rnglists",
    [SECTION_UNIT_RANGES] = ".debug_aranges",
    [SECTION_LINES] = ".debug_line",
    [SECTION_LINE_STRINGS] = ".debug_line_str",
};

static bool read_contents(struct dwarf_sections *sections, const struct elf_file *file,
                          size_t limit)
{
    size_t sizes[SECTION_COUNT] = {0}; /* Of those that are compressed. */
    size_t total = 0;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        Elf64_Shdr section;
        if (!elf_file_find(file, section_names[i], &section))
            continue;
        sections->contents[i] = elf_file_contents(file, &section);
        if (!(section.sh_flags & SHF_COMPRESSED))
            continue;
        sizes[i] = unpacked_section_size(sections->contents[i]);
        if (!sizes[i] || sizes[i] > limit - total)
            return false;
        total += sizes[i];
    }
    uint8_t *out = sections->unpacked = heap_allocate(total, 1);
    sections->unpacked_size = total;
    for (size_t i = 0; i < SECTION_COUNT; out += sizes[i++]) {
        if (!sizes[i])
            continue;
        if (!unpack_section(sections->contents[i], out, sizes[i]))
            return false;
        sections->contents[i] = reader_over(out, sizes[i]);
    }
    return true;
}

/* An ELF file with just these sections, each of one byte until libelf is pointed at the real ones.
 */
static void write_outline(struct dwarf_sections *sections, uint16_t machine)
{
    __typeof__(sections->outline) *outline = &sections->outline;
    outline->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_machine = machine,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof(Elf64_Ehdr),
        .e_shoff = offsetof(__typeof__(*outline), sections),
        .e_shentsize = sizeof(Elf64_Shdr),
        .e_shnum = ARRAY_LENGTH(outline->sections),
        .e_shstrndx = SECTION_COUNT + 1,
    };
    uint32_t name = 1;
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        outline->sections[i + 1] = (Elf64_Shdr){
            .sh_name = name,
            .sh_type = sections->contents[i].length ? SHT_PROGBITS : SHT_NOBITS,
            .sh_size = 1,
        };
        size_t size = strlen(section_names[i]) + 1;
        memcpy(outline->names + name, section_names[i], size);
        name += size;
    }
    outline->sections[SECTION_COUNT + 1] = (Elf64_Shdr){
        .sh_type = SHT_STRTAB,
        .sh_offset = offsetof(__typeof__(*outline), names),
        .sh_size = sizeof outline->names,
    };
}

static bool open_outline(struct dwarf_sections *sections)
{
    elf_version(EV_CURRENT);
    sections->elf = elf_memory((char *)&sections->outline, sizeof sections->outline);
    for (size_t i = 0; sections->elf && i < SECTION_COUNT; i++) {
        struct reader contents = sections->contents[i];
        /* libdw trusts a table of strings to end with a whole one. */
        while ((i == SECTION_STRINGS || i == SECTION_LINE_STRINGS) && contents.length &&
               contents.data[contents.length - 1])
            contents.length--;
        Elf_Data *data = elf_getdata(elf_getscn(sections->elf, i + 1), NULL);
        if (!data)
            return false;
        data->d_buf = (void *)contents.data;
        data->d_size = contents.length;
    }
    return sections->elf;
}

bool dwarf_sections_load(struct dwarf_sections *sections, const struct elf_file *file, size_t limit)
{
    if (read_contents(sections, file, limit)) {
        write_outline(sections, file->header.e_machine);
        if (open_outline(sections))
            return true;
    }
    dwarf_sections_deinit(sections);
    return false;
}

void dwarf_sections_deinit(struct dwarf_sections *sections)
{
    elf_end(sections->elf);
    free(sections->unpacked);
    *sections = (struct dwarf_sections){0};
}

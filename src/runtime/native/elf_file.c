#include "runtime/native/elf_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include "base/scope.h"

static struct reader part(const struct elf_file *file, uint64_t offset, uint64_t length)
{
    if (!file->data || offset > file->length || length > file->length - offset)
        return (struct reader){0};
    return reader_over(file->data + offset, length);
}

static struct reader find_build_id(const struct elf_file *file)
{
    Elf64_Shdr section;
    for (size_t i = 0; elf_file_section(file, i, &section); i++) {
        if (section.sh_type != SHT_NOTE)
            continue;
        struct reader notes = elf_file_contents(file, &section);
        for (int step = 0; step < 64 && reader_remaining(&notes); step++) {
            size_t name_length = reader_u32(&notes);
            size_t length = reader_u32(&notes);
            uint32_t type = reader_u32(&notes);
            const uint8_t *name = reader_bytes(&notes, roundup(name_length, 4));
            struct reader value = reader_slice(&notes, length);
            if (!notes.failed && type == NT_GNU_BUILD_ID && name_length == sizeof "GNU" &&
                memcmp(name, "GNU", sizeof "GNU") == 0)
                return value;
            reader_bytes(&notes, roundup(length, 4) - length);
        }
    }
    return (struct reader){0};
}

static bool read_header(struct elf_file *file)
{
    Elf64_Ehdr header;
    if (file->length < sizeof header)
        return false;
    memcpy(&header, file->data, sizeof header);
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_ident[EI_DATA] != ELFDATA2LSB || header.e_shentsize != sizeof(Elf64_Shdr) ||
        !part(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr)).length)
        return false;
    file->header = header;
    Elf64_Shdr names;
    if (elf_file_section(file, header.e_shstrndx, &names))
        file->section_names = elf_file_contents(file, &names);
    file->build_id = find_build_id(file);
    return true;
}

static bool map_whole(struct elf_file *file, int descriptor)
{
    SCOPED_CLOSE int owned = descriptor;
    struct stat status;
    if (owned < 0 || fstat(owned, &status) != 0 || status.st_size <= 0)
        return false;
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, owned, 0);
    if (data == MAP_FAILED)
        return false;
    *file = (struct elf_file){.data = data, .length = (size_t)status.st_size, .is_mapped = true};
    return true;
}

bool elf_file_map(struct elf_file *file, int descriptor)
{
    elf_file_deinit(file);
    return map_whole(file, descriptor) && read_header(file);
}

bool elf_file_adopt(struct elf_file *file, const uint8_t *data, size_t length)
{
    elf_file_deinit(file);
    *file = (struct elf_file){.data = data, .length = length};
    return read_header(file);
}

void elf_file_deinit(struct elf_file *file)
{
    if (file->is_mapped)
        munmap((void *)file->data, file->length);
    else
        free((void *)file->data);
    *file = (struct elf_file){0};
}

bool elf_file_has_build_id(const struct elf_file *file, const uint8_t *id, size_t length)
{
    return length && file->build_id.length == length &&
           memcmp(file->build_id.data, id, length) == 0;
}

bool elf_file_section(const struct elf_file *file, size_t index, Elf64_Shdr *section)
{
    if (index >= file->header.e_shnum)
        return false;
    memcpy(section, file->data + file->header.e_shoff + index * sizeof *section, sizeof *section);
    return true;
}

bool elf_file_find(const struct elf_file *file, const char *name, Elf64_Shdr *section)
{
    for (size_t i = 0; elf_file_section(file, i, section); i++) {
        const char *found = elf_string(file->section_names, section->sh_name);
        if (found && strcmp(found, name) == 0 && elf_file_contents(file, section).length)
            return true;
    }
    return false;
}

bool elf_file_find_type(const struct elf_file *file, uint32_t type, Elf64_Shdr *section)
{
    for (size_t i = 0; elf_file_section(file, i, section); i++)
        if (section->sh_type == type && elf_file_contents(file, section).length)
            return true;
    return false;
}

struct reader elf_file_contents(const struct elf_file *file, const Elf64_Shdr *section)
{
    return part(file, section->sh_offset, section->sh_type == SHT_NOBITS ? 0 : section->sh_size);
}

struct reader elf_file_named_contents(const struct elf_file *file, const char *name)
{
    Elf64_Shdr section;
    return elf_file_find(file, name, &section) ? elf_file_contents(file, &section)
                                               : (struct reader){0};
}

const char *elf_string(struct reader table, uint64_t offset)
{
    if (offset >= table.length)
        return NULL;
    const char *text = (const char *)table.data + offset;
    return memchr(text, 0, MIN(table.length - offset, 64 * KIB)) ? text : NULL;
}

const char *elf_next_string(struct reader *reader)
{
    const char *text = reader->failed ? NULL : elf_string(*reader, reader->position);
    if (text)
        reader_bytes(reader, strlen(text) + 1);
    else
        reader->failed = true;
    return text;
}

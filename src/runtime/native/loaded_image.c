#include "runtime/native/loaded_image.h"

#include <elf.h>

enum {
    HEADER_LIMIT = 64,
    DYNAMIC_LIMIT = 256,
    DYNAMIC_BATCH = 32, /* In the library for --alloc, this runs on a stack of the job's. */
    CHAIN_LIMIT = 256,
    NAME_LIMIT = 128
};

static void read_dynamic(struct loaded_image *image, uint64_t base, const Elf64_Phdr *header)
{
    Elf64_Dyn entries[DYNAMIC_BATCH];
    size_t count = 0;
    for (size_t i = 0; i < MIN(header->p_memsz / sizeof *entries, DYNAMIC_LIMIT); i++) {
        if (i % DYNAMIC_BATCH == 0)
            count += memory_read_some(image->memory,
                                      image->bias + header->p_vaddr + i * sizeof *entries, entries,
                                      MIN(header->p_memsz - i * sizeof *entries, sizeof entries)) /
                     sizeof *entries;
        const Elf64_Dyn *entry = &entries[i % DYNAMIC_BATCH];
        if (i >= count || entry->d_tag == DT_NULL)
            return;
        /* glibc's loader relocates these in place, and musl's does not. */
        uint64_t address = entry->d_un.d_ptr + (entry->d_un.d_ptr < base ? image->bias : 0);
        if (entry->d_tag == DT_SYMTAB)
            image->symbols = address;
        else if (entry->d_tag == DT_STRTAB)
            image->names = address;
        else if (entry->d_tag == DT_GNU_HASH)
            image->gnu_hash = address;
        else if (entry->d_tag == DT_HASH)
            image->old_hash = address;
    }
}

bool loaded_image_init(struct loaded_image *image, const struct memory *memory, uint64_t base)
{
    *image = (struct loaded_image){.memory = memory};
    Elf64_Ehdr file;
    Elf64_Phdr headers[HEADER_LIMIT];
    if (!memory_read(memory, base, &file, sizeof file) ||
        memcmp(file.e_ident, ELFMAG, SELFMAG) != 0 || file.e_ident[EI_CLASS] != ELFCLASS64 ||
        file.e_phnum > HEADER_LIMIT ||
        !memory_read(memory, base + file.e_phoff, headers, file.e_phnum * sizeof *headers))
        return false;

    bool loaded = false;
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        if (header->p_type != PT_LOAD)
            continue;
        if (!loaded)
            image->bias = base - (header->p_vaddr - header->p_offset);
        loaded = true;
        if (header->p_flags & PF_W && image->writable_count < IMAGE_SEGMENT_LIMIT)
            image->writable[image->writable_count++] =
                (struct image_segment){image->bias + header->p_vaddr, header->p_memsz};
    }
    for (const Elf64_Phdr *header = headers; header < headers + file.e_phnum; header++) {
        if (header->p_type == PT_DYNAMIC)
            read_dynamic(image, base, header);
        else if (header->p_type == PT_GNU_EH_FRAME)
            image->unwind_index = image->bias + header->p_vaddr;
        else if (header->p_type == PT_NOTE && image->note_count < IMAGE_SEGMENT_LIMIT)
            image->notes[image->note_count++] =
                (struct image_segment){image->bias + header->p_vaddr, header->p_memsz};
    }
    return loaded;
}

static uint64_t symbol_if_named(const struct loaded_image *image, uint64_t index, const char *name)
{
    Elf64_Sym symbol;
    char found[NAME_LIMIT];
    if (!memory_read(image->memory, image->symbols + index * sizeof symbol, &symbol,
                     sizeof symbol) ||
        symbol.st_shndx == SHN_UNDEF)
        return 0;
    memory_string(image->memory, image->names + symbol.st_name, found, sizeof found);
    return strcmp(found, name) == 0 ? image->bias + symbol.st_value : 0;
}

static uint64_t table_word(const struct loaded_image *image, uint64_t table, uint64_t index)
{
    return memory_field(image->memory, table + index * sizeof(uint32_t), sizeof(uint32_t));
}

static uint64_t find_by_gnu_hash(const struct loaded_image *image, const char *name)
{
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } head;
    if (!memory_read(image->memory, image->gnu_hash, &head, sizeof head) || !head.bucket_count)
        return 0;
    uint32_t hash = 5381;
    for (const char *at = name; *at; at++)
        hash = hash * 33 + (uint8_t)*at;

    uint64_t buckets = image->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t);
    uint64_t index = table_word(image, buckets, hash % head.bucket_count);
    for (size_t step = 0; index && step < CHAIN_LIMIT; step++, index++) {
        uint64_t entry = table_word(image, buckets, head.bucket_count + index - head.first_symbol);
        uint64_t address = (entry | 1) == (hash | 1) ? symbol_if_named(image, index, name) : 0;
        if (address || entry & 1 || !entry)
            return address;
    }
    return 0;
}

static uint64_t find_by_old_hash(const struct loaded_image *image, const char *name)
{
    const uint64_t head_words = 2;
    uint64_t bucket_count = table_word(image, image->old_hash, 0);
    if (!bucket_count)
        return 0;
    uint32_t hash = 0;
    for (const char *at = name; *at; at++) {
        hash = (hash << 4) + (uint8_t)*at;
        hash = (hash ^ ((hash >> 24) & 0xf0)) & 0x0fffffff;
    }
    uint64_t index = table_word(image, image->old_hash, head_words + hash % bucket_count);
    for (size_t step = 0; index && step < CHAIN_LIMIT; step++) {
        uint64_t address = symbol_if_named(image, index, name);
        if (address)
            return address;
        index = table_word(image, image->old_hash, head_words + bucket_count + index);
    }
    return 0;
}

uint64_t loaded_image_symbol(const struct loaded_image *image, const char *name)
{
    if (image->gnu_hash)
        return find_by_gnu_hash(image, name);
    return image->old_hash ? find_by_old_hash(image, name) : 0;
}

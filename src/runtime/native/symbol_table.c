/*
 * Sorting a million symbols would hold up sampling, so they are only dealt into buckets, by the
 * block of addresses in which they begin. One that is no longer than a block can hold an address
 * only if it begins in that block or the one before. The few longer ones have the last bucket.
 */
#include "runtime/native/symbol_table.h"

#include "base/heap.h"

enum {
    BLOCK_SIZE = 16 * 1024,
    SYMBOLS_PER_BUCKET = 32,
    SYMBOL_LIMIT = 4 * 1024 * 1024,
    CHAIN_LIMIT = 4096,
    ALIAS_LIMIT = 4096, /* Their names are compared, and may all be long. */
    LAST_NAME_LIMIT = 4096
};

bool symbol_table_init(struct symbol_table *table, const struct elf_file *file, uint32_t type)
{
    Elf64_Shdr symbols, names;
    if (!elf_file_find_type(file, type, &symbols) ||
        !elf_file_section(file, symbols.sh_link, &names) || names.sh_type != SHT_STRTAB ||
        !elf_file_contents(file, &names).length)
        return false;
    *table = (struct symbol_table){.symbols = elf_file_contents(file, &symbols),
                                   .names = elf_file_contents(file, &names)};
    return true;
}

void symbol_table_deinit(struct symbol_table *table)
{
    free(table->copy);
    free(table->bucket_end);
    free(table->members);
    *table = (struct symbol_table){0};
}

size_t symbol_table_count(const struct symbol_table *table)
{
    return MIN(table->symbols.length / sizeof(Elf64_Sym), SYMBOL_LIMIT);
}

static Elf64_Sym symbol_at(const struct symbol_table *table, size_t index)
{
    Elf64_Sym symbol;
    memcpy(&symbol, table->symbols.data + index * sizeof symbol, sizeof symbol);
    return symbol;
}

/* Only the hash tables tell. GNU's ends with the chain that begins last. */
static size_t count_dynamic_symbols(const struct loaded_image *image)
{
    const size_t word = sizeof(uint32_t);
    if (image->old_hash)
        return memory_field(image->memory, image->old_hash + word, word);
    struct {
        uint32_t bucket_count, first_symbol, filter_words, filter_shift;
    } head;
    if (!image->gnu_hash || !memory_read(image->memory, image->gnu_hash, &head, sizeof head) ||
        head.bucket_count > SYMBOL_LIMIT)
        return 0;
    uint64_t at = image->gnu_hash + sizeof head + head.filter_words * sizeof(uint64_t);
    size_t last = 0;
    for (size_t left = head.bucket_count; left;) {
        uint32_t buckets[1024];
        size_t count = MIN(left, ARRAY_LENGTH(buckets));
        if (!memory_read(image->memory, at, buckets, count * word))
            return 0;
        for (size_t i = 0; i < count; i++)
            last = MAX(last, buckets[i]);
        at += count * word;
        left -= count;
    }
    for (size_t step = 0; last >= head.first_symbol && step < CHAIN_LIMIT; step++, last++)
        if (memory_field(image->memory, at + (last - head.first_symbol) * word, word) & 1)
            return last + 1;
    return 0;
}

size_t symbol_table_copy(struct symbol_table *table, const struct loaded_image *image, size_t limit)
{
    size_t length = count_dynamic_symbols(image) * sizeof(Elf64_Sym);
    if (!image->symbols || !image->names || !length || length > limit)
        return 0;
    table->copy = heap_allocate(length, 1);
    length = memory_read_some(image->memory, image->symbols, table->copy, length);
    table->symbols = reader_over(table->copy, length);

    size_t names_length = 0;
    for (size_t i = 0; i < symbol_table_count(table); i++)
        names_length = MAX(names_length, (size_t)symbol_at(table, i).st_name + LAST_NAME_LIMIT);
    if (names_length > limit - length) {
        symbol_table_deinit(table);
        return 0;
    }
    table->copy = heap_resize(table->copy, length + names_length, 1);
    table->symbols = reader_over(table->copy, length);
    uint8_t *names = table->copy + length;
    table->names =
        reader_over(names, memory_read_some(image->memory, image->names, names, names_length));
    return length + names_length;
}

static bool is_code(const Elf64_Sym *symbol)
{
    int type = ELF64_ST_TYPE(symbol->st_info);
    return symbol->st_shndx != SHN_UNDEF && symbol->st_shndx != SHN_ABS &&
           (type == STT_FUNC || type == STT_GNU_IFUNC || (type == STT_NOTYPE && symbol->st_size));
}

static size_t bucket_at(const struct symbol_table *table, uint64_t address)
{
    return (uint32_t)(address / BLOCK_SIZE) % (uint32_t)(table->bucket_count - 1);
}

static size_t bucket_of(const struct symbol_table *table, const Elf64_Sym *symbol)
{
    return symbol->st_size > BLOCK_SIZE ? table->bucket_count - 1
                                        : bucket_at(table, symbol->st_value);
}

static void build_index(struct symbol_table *table)
{
    size_t count = symbol_table_count(table);
    table->bucket_count = count / SYMBOLS_PER_BUCKET + 2;
    uint32_t *ends = table->bucket_end = heap_allocate(table->bucket_count, sizeof *ends);
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym symbol = symbol_at(table, i);
        if (is_code(&symbol))
            ends[bucket_of(table, &symbol)]++;
    }
    uint32_t total = 0;
    for (size_t i = 0; i < table->bucket_count; i++) {
        uint32_t size = ends[i];
        ends[i] = total;
        total += size;
    }
    table->members = heap_allocate(total, sizeof *table->members);
    for (size_t i = 0; i < count; i++) {
        Elf64_Sym symbol = symbol_at(table, i);
        uint32_t *end = &ends[bucket_of(table, &symbol)];
        if (is_code(&symbol) && *end < total) /* The file may have changed since we counted. */
            table->members[(*end)++] = (uint32_t)i;
    }
}

struct candidate {
    Elf64_Sym symbol;
    const char *name;
};

static int binding_rank(const Elf64_Sym *symbol)
{
    int binding = ELF64_ST_BIND(symbol->st_info);
    return binding == STB_LOCAL ? 2 : binding == STB_WEAK;
}

/* The innermost function, and of its aliases the one that a programmer would write. */
static bool is_better(const struct candidate *one, const struct candidate *other)
{
    if (one->symbol.st_value != other->symbol.st_value)
        return one->symbol.st_value > other->symbol.st_value;
    if (binding_rank(&one->symbol) != binding_rank(&other->symbol))
        return binding_rank(&one->symbol) < binding_rank(&other->symbol);
    if (strspn(one->name, "_") != strspn(other->name, "_"))
        return strspn(one->name, "_") < strspn(other->name, "_");
    if (strcspn(one->name, "@") != strcspn(other->name, "@"))
        return strcspn(one->name, "@") < strcspn(other->name, "@");
    return strcmp(one->name, other->name) < 0;
}

const char *symbol_table_find(struct symbol_table *table, uint64_t address)
{
    if (!symbol_table_count(table))
        return NULL;
    if (!table->bucket_end)
        build_index(table);
    size_t buckets[] = {bucket_at(table, address), bucket_at(table, address - BLOCK_SIZE),
                        table->bucket_count - 1};
    struct candidate best = {0};
    size_t aliases = 0;
    for (size_t i = 0; i < ARRAY_LENGTH(buckets); i++) {
        size_t start = buckets[i] ? table->bucket_end[buckets[i] - 1] : 0;
        for (size_t at = start; at < table->bucket_end[buckets[i]] && aliases < ALIAS_LIMIT; at++) {
            struct candidate next = {symbol_at(table, table->members[at])};
            /* Without a size, only its first byte is known to be its own. */
            if (address < next.symbol.st_value ||
                address - next.symbol.st_value >= MAX(next.symbol.st_size, 1))
                continue;
            aliases++;
            next.name = elf_string(table->names, next.symbol.st_name);
            if (next.name && *next.name && (!best.name || is_better(&next, &best)))
                best = next;
        }
    }
    return best.name;
}

const char *symbol_table_name(const struct symbol_table *table, size_t index)
{
    const char *name = index < symbol_table_count(table)
                           ? elf_string(table->names, symbol_at(table, index).st_name)
                           : NULL;
    return name && *name ? name : NULL;
}

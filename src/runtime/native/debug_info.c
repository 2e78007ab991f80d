/*
 * An address leads to its compilation unit, then to a function there, and then down through the
 * calls that were inlined. A unit is read only when an address first falls in it.
 */
#include "runtime/native/debug_info.h"

#include <dwarf.h>

#include "base/heap.h"
#include "base/map.h"
#include "base/vector.h"
#include "runtime/native/dwarf_lines.h"
#include "runtime/native/dwarf_sections.h"

enum {
    DEPTH_LIMIT = 128,
    UNIT_LIMIT = 8 * 1024,
    EXTENT_LIMIT = 256 * 1024,
    STEP_LIMIT = 4 * 1024 * 1024, /* Entries and their ranges, in one walk. */
    OPEN_UNIT_LIMIT = 128,        /* libdw frees nothing, so then we begin afresh. */
    /* What libdw keeps for each unit up to the last that it was asked for, and for an open one. */
    PASSED_UNIT_SIZE = 1280,
    OPEN_UNIT_SIZE = 32 * 1024,
};

/* Addresses, and the offset of the entry that they belong to. */
struct extent {
    uint64_t start, end, entry;
};

typedef VECTOR(struct extent) extent_list;

struct open_unit {
    uint64_t entry;
    size_t first, end; /* Its functions. */
    struct line_index lines;
};

struct debug_info {
    struct dwarf_sections sections, shared_sections;
    struct line_sections lines;
    Dwarf *dwarf, *shared;

    extent_list units;
    struct map listed_units; /* Those in .debug_aranges. */
    bool has_all_units;
    size_t unit_count;

    extent_list functions; /* Of the open units, each unit's together. */
    struct open_unit open_units[OPEN_UNIT_LIMIT];
    size_t open_count;
};

struct debug_info *debug_info_create(void)
{
    return heap_allocate(1, sizeof(struct debug_info));
}

static void close_dwarf(struct debug_info *info)
{
    dwarf_end(info->dwarf);
    dwarf_end(info->shared);
    info->dwarf = info->shared = NULL;
    while (info->open_count)
        line_index_deinit(&info->open_units[--info->open_count].lines);
    VECTOR_DEINIT(&info->functions);
}

static void open_dwarf(struct debug_info *info)
{
    close_dwarf(info);
    info->dwarf = dwarf_begin_elf(info->sections.elf, DWARF_C_READ, NULL);
    if (info->dwarf && info->shared_sections.elf) {
        info->shared = dwarf_begin_elf(info->shared_sections.elf, DWARF_C_READ, NULL);
        dwarf_setalt(info->dwarf, info->shared);
    }
}

void debug_info_destroy(struct debug_info *info)
{
    if (!info)
        return;
    close_dwarf(info);
    dwarf_sections_deinit(&info->sections);
    dwarf_sections_deinit(&info->shared_sections);
    VECTOR_DEINIT(&info->units);
    map_deinit(&info->listed_units);
    free(info);
}

static void add_extent(extent_list *list, struct extent extent)
{
    /* The linker leaves the code that it drops at 0, or at 1. */
    if (extent.start <= 1 || extent.start >= extent.end)
        return;
    struct extent *last = list->count ? &list->items[list->count - 1] : NULL;
    if (last && last->entry == extent.entry && extent.start == last->end)
        last->end = extent.end;
    else if (list->count < EXTENT_LIMIT)
        VECTOR_PUSH(list, extent);
}

/* Any number of entries can share one long list of ranges, so those are steps too. */
static void add_extents(extent_list *list, Dwarf_Die *entry, size_t *steps)
{
    Dwarf_Addr base = 0, start = 0, end = 0;
    ptrdiff_t at = 0;
    for (; *steps < STEP_LIMIT && (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0; ++*steps)
        add_extent(list, (struct extent){start, end, dwarf_dieoffset(entry)});
}

static bool has_address(Dwarf_Die *entry, uint64_t address, size_t *steps)
{
    Dwarf_Addr base = 0, start = 0, end = 0;
    ptrdiff_t at = 0;
    for (; *steps < STEP_LIMIT && (at = dwarf_ranges(entry, at, &base, &start, &end)) > 0; ++*steps)
        if (start <= address && address < end)
            return true;
    return false;
}

static const struct extent *find_extent(const extent_list *list, size_t first, size_t end,
                                        uint64_t address)
{
    for (size_t i = first; i < end; i++)
        if (list->items[i].start <= address && address < list->items[i].end)
            return &list->items[i];
    return NULL;
}

static void read_listed_units(struct debug_info *info)
{
    struct reader section = info->sections.contents[SECTION_UNIT_RANGES];
    for (size_t i = 0; i < UNIT_LIMIT && reader_remaining(&section); i++) {
        unsigned offset_size = 0;
        struct reader set = read_dwarf_unit(&section, &offset_size);
        uint64_t unit = reader_field(&set, sizeof(uint16_t), offset_size);
        Dwarf_Off next = 0;
        size_t header_size = 0;
        if (set.failed || dwarf_nextcu(info->dwarf, unit, &next, &header_size, NULL, NULL, NULL))
            continue;
        map_set(&info->listed_units, unit, true);
        info->unit_count = info->listed_units.count;
        reader_bytes(&set, offset_size == 4 ? 12 : 20); /* The header, padded to a whole pair. */
        while (reader_remaining(&set)) {
            uint64_t start = reader_u64(&set);
            uint64_t length = reader_u64(&set);
            if (!length && !start)
                break;
            add_extent(&info->units, (struct extent){start, start + length, unit + header_size});
        }
    }
}

/* Clang lists none. */
static void read_unlisted_units(struct debug_info *info)
{
    info->has_all_units = true;
    Dwarf_Off unit = 0, next = 0;
    size_t header_size = 0, steps = 0;
    for (size_t i = 0;
         i < UNIT_LIMIT && !dwarf_nextcu(info->dwarf, unit, &next, &header_size, NULL, NULL, NULL);
         i++, unit = next) {
        Dwarf_Die entry;
        info->unit_count = MAX(info->unit_count, i + 1);
        if (!map_get(&info->listed_units, unit) &&
            dwarf_offdie(info->dwarf, unit + header_size, &entry))
            add_extents(&info->units, &entry, &steps);
    }
    open_dwarf(info);
}

size_t debug_info_load(struct debug_info *info, const struct elf_file *file,
                       const struct elf_file *shared, size_t limit)
{
    if (!dwarf_sections_load(&info->sections, file, limit))
        return 0;
    if (shared->data)
        dwarf_sections_load(&info->shared_sections, shared, limit - info->sections.unpacked_size);
    const struct reader *contents = info->sections.contents;
    info->lines = (struct line_sections){contents[SECTION_LINES], contents[SECTION_LINE_STRINGS],
                                         contents[SECTION_STRINGS]};
    open_dwarf(info);
    if (info->dwarf)
        read_listed_units(info);
    return info->sections.unpacked_size + info->shared_sections.unpacked_size;
}

static bool find_unit(struct debug_info *info, uint64_t address, Dwarf_Die *unit)
{
    const struct extent *extent = find_extent(&info->units, 0, info->units.count, address);
    if (!extent && !info->has_all_units) {
        read_unlisted_units(info);
        extent = find_extent(&info->units, 0, info->units.count, address);
    }
    return extent && dwarf_offdie(info->dwarf, extent->entry, unit);
}

/* Functions may be anywhere: in namespaces, in types, and in other functions. */
static void list_functions(extent_list *functions, Dwarf_Die *unit)
{
    Dwarf_Die path[DEPTH_LIMIT];
    size_t depth = dwarf_child(unit, &path[0]) == 0;
    for (size_t steps = 0; depth && steps < STEP_LIMIT; steps++) {
        Dwarf_Die *entry = &path[depth - 1];
        int tag = dwarf_tag(entry);
        if (tag == DW_TAG_subprogram)
            add_extents(functions, entry, &steps);
        if (tag != DW_TAG_inlined_subroutine && depth < DEPTH_LIMIT &&
            dwarf_child(entry, &path[depth]) == 0) {
            depth++;
            continue;
        }
        while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
            depth--;
    }
}

static struct open_unit *open_unit(struct debug_info *info, Dwarf_Die *unit)
{
    struct open_unit *open = info->open_units;
    while (open < info->open_units + info->open_count && open->entry != dwarf_dieoffset(unit))
        open++;
    if (open == info->open_units + OPEN_UNIT_LIMIT)
        return NULL;
    if (open == info->open_units + info->open_count) {
        *open = (struct open_unit){dwarf_dieoffset(unit), info->functions.count};
        list_functions(&info->functions, unit);
        open->end = info->functions.count;
        info->open_count++;
    }
    return open;
}

/* `calls` begins with the function. Adds the inlined calls around `address`, and counts all. */
static size_t find_calls(Dwarf_Die calls[static DEPTH_LIMIT], uint64_t address)
{
    Dwarf_Die path[DEPTH_LIMIT];
    size_t count = 1;
    size_t depth = dwarf_child(&calls[0], &path[0]) == 0;
    for (size_t steps = 0; depth && count < DEPTH_LIMIT && steps < STEP_LIMIT; steps++) {
        Dwarf_Die *entry = &path[depth - 1];
        int tag = dwarf_tag(entry);
        if (tag == DW_TAG_inlined_subroutine && has_address(entry, address, &steps)) {
            calls[count] = *entry;
            depth = dwarf_child(&calls[count++], &path[0]) == 0;
        } else if (tag == DW_TAG_lexical_block && depth < DEPTH_LIMIT &&
                   dwarf_child(entry, &path[depth]) == 0) {
            depth++; /* GCC's blocks do not always cover the calls in them. */
        } else {
            while (depth && dwarf_siblingof(&path[depth - 1], &path[depth - 1]) != 0)
                depth--;
        }
    }
    return count;
}

static uint64_t own_number(Dwarf_Die *entry, unsigned name, uint64_t otherwise)
{
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr(entry, name, &attribute), &value) == 0 ? value : otherwise;
}

static const char *symbol_of(Dwarf_Die *call)
{
    static const unsigned names[] = {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name};
    for (size_t i = 0; i < ARRAY_LENGTH(names); i++) {
        Dwarf_Attribute attribute;
        const char *name = dwarf_formstring(dwarf_attr_integrate(call, names[i], &attribute));
        /* In C, a linkage name is an alias such as __GI_read. */
        if (name && *name &&
            (names[i] == DW_AT_name || (name[0] == '_' && (name[1] == 'Z' || name[1] == 'R'))))
            return name;
    }
    return NULL;
}

static uint32_t first_line_of(Dwarf_Die *call)
{
    Dwarf_Attribute attribute;
    Dwarf_Word line = 0;
    dwarf_formudata(dwarf_attr_integrate(call, DW_AT_decl_line, &attribute), &line);
    return (uint32_t)line;
}

static bool is_full(const struct debug_info *info)
{
    return info->open_count == OPEN_UNIT_LIMIT || info->functions.count > EXTENT_LIMIT / 2;
}

size_t debug_info_backlog(const struct debug_info *info, uint64_t address)
{
    uint64_t end = info->dwarf ? info->sections.contents[SECTION_INFO].length : 0;
    const struct extent *unit = find_extent(&info->units, 0, info->units.count, address);
    if (!unit)
        return info->has_all_units ? 0 : end;
    for (size_t i = 0; i < info->open_count; i++)
        if (info->open_units[i].entry == unit->entry)
            return 0;
    VECTOR_EACH (other, &info->units)
        end = other->entry > unit->entry ? MIN(end, other->entry) : end;
    return end - MIN(end, unit->entry);
}

size_t debug_info_working_size(const struct debug_info *info)
{
    size_t lines = 0;
    for (size_t i = 0; i < info->open_count; i++)
        lines += line_index_size(&info->open_units[i].lines);
    return !info->open_count
               ? 0
               : info->unit_count * PASSED_UNIT_SIZE + info->open_count * OPEN_UNIT_SIZE +
                     info->functions.capacity * sizeof(struct extent) + lines;
}

void debug_info_shrink(struct debug_info *info)
{
    if (info->open_count)
        open_dwarf(info);
}

size_t debug_info_lookup(struct debug_info *info, uint64_t address, struct debug_place *places,
                         size_t limit)
{
    /* Only for another unit, or a large one that filled it would be read at every lookup. */
    if (is_full(info) && debug_info_backlog(info, address))
        open_dwarf(info);
    Dwarf_Die unit, calls[DEPTH_LIMIT];
    if (!info->dwarf || !find_unit(info, address, &unit))
        return 0;
    struct open_unit *open = open_unit(info, &unit);
    if (!open)
        return 0;
    const struct extent *function = find_extent(&info->functions, open->first, open->end, address);
    bool has_function = function && dwarf_offdie(info->dwarf, function->entry, &calls[0]);
    size_t depth = has_function ? find_calls(calls, address) : 1;

    Dwarf_Attribute attribute;
    struct line_program program;
    bool has_lines =
        line_program_init(&program, &info->lines, own_number(&unit, DW_AT_stmt_list, UINT64_MAX),
                          dwarf_formstring(dwarf_attr(&unit, DW_AT_comp_dir, &attribute)));
    uint64_t file = UINT64_MAX;
    uint32_t line = 0;
    if (has_lines)
        line_program_find(&program, &open->lines, address, &file, &line);

    /* Each inlined call tells where its caller is. Of too many, the outermost are kept. */
    size_t count = 0;
    while (depth-- > 0) {
        if (depth < limit) {
            struct debug_place *place = &places[count++];
            place->symbol = has_function ? symbol_of(&calls[depth]) : NULL;
            place->first_line = has_function ? first_line_of(&calls[depth]) : 0;
            buffer_truncate(&place->file, 0);
            if (has_lines)
                line_program_file(&program, file, &place->file);
            place->line = place->file.length ? line : 0;
        }
        if (depth) {
            file = own_number(&calls[depth], DW_AT_call_file, UINT64_MAX);
            line = (uint32_t)own_number(&calls[depth], DW_AT_call_line, 0);
        }
    }
    return count;
}

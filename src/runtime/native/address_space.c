#include "runtime/native/address_space.h"

#include <elf.h>
#include <errno.h>
#include <stdatomic.h>
#include <sys/sysmacros.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/heap.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/scope.h"
#include "base/text.h"

/* Nothing checks code that has no module, and a library may have come in its place. */
#define GENERATED_LIFETIME (100 * MILLISECOND)

/* To unload one library and load another takes longer. */
#define CHECK_LIFETIME (100 * MICROSECOND)

enum {
    /* An address in no mapping has them read again, but in at most this part of the time. */
    REFRESH_DIVISOR = 10,
    NOTES_LIMIT = 512,
    CHECK_LIMIT = 32,
};

/* A line of /proc/PID/maps: "START-END PERMISSIONS OFFSET MAJOR:MINOR INODE PATH". */
struct line {
    uint64_t start, end, offset, device, inode;
    bool is_code;
    const char *path;
};

static uint32_t next_serial(void)
{
    static atomic_uint serials;
    return atomic_fetch_add(&serials, 1) + 1;
}

uint64_t code_region_key(const struct code_region *region, uint64_t address)
{
    const struct code_module *module = region->module;
    return module ? module->identity + (address - module->module.image.bias)
                  : XXH3_64bits(&region->serial, sizeof region->serial) + address;
}

static void destroy_module(struct code_module *module)
{
    if (module->symbols)
        symbol_file_release(module->symbols);
    eh_frame_deinit(&module->unwind_table);
    free(module->module.path);
    free(module);
}

void address_space_deinit(struct address_space *space)
{
    VECTOR_EACH (module, &space->modules)
        destroy_module(*module);
    VECTOR_DEINIT(&space->modules);
    VECTOR_DEINIT(&space->regions);
    VECTOR_DEINIT(&space->used);
    perf_map_destroy(space->perf_map);
    *space = (struct address_space){space->process};
}

static bool parse_line(char *text, struct line *line)
{
    const char *deleted = " (deleted)";
    char *at = text;
    line->start = strtoull(at, &at, 16);
    line->end = *at == '-' ? strtoull(at + 1, &at, 16) : 0;
    if (line->end <= line->start || strlen(at) < strlen(" rwxp "))
        return false;
    line->is_code = at[3] == 'x';
    line->offset = strtoull(at + strlen(" rwxp"), &at, 16);
    unsigned major = (unsigned)strtoul(at, &at, 16);
    unsigned minor = *at == ':' ? (unsigned)strtoul(at + 1, &at, 16) : 0;
    line->device = makedev(major, minor);
    line->inode = strtoull(at, &at, 10);
    if (text_ends_with(at, deleted))
        at[strlen(at) - strlen(deleted)] = '\0';
    line->path = at + strspn(at, " ");
    return true;
}

/* The module that begins with this line: the one that we had, or else a new one. */
static struct code_module *module_for(struct address_space *space, const struct map *earlier,
                                      size_t earlier_count, const struct line *first)
{
    uint32_t number = map_get(earlier, first->start);
    struct code_module *module =
        number && number <= earlier_count ? space->modules.items[number - 1] : NULL;
    if (module && module->module.inode == first->inode && module->module.device == first->device &&
        (module->is_sound || !module->is_read))
        return module;
    module = heap_allocate(1, sizeof *module);
    module->serial = next_serial();
    module->module = (struct native_module){heap_copy_string(first->path), first->device,
                                            first->inode, first->start, first->end};
    VECTOR_PUSH(&space->modules, module);
    return module;
}

static void drop_unmapped(struct address_space *space)
{
    SCOPED(map_deinit) struct map mapped = {0};
    VECTOR_EACH (region, &space->regions)
        if (region->module)
            map_set(&mapped, region->module->serial, 1);
    size_t kept = 0;
    VECTOR_EACH (module, &space->used)
        if (map_get(&mapped, (*module)->serial))
            space->used.items[kept++] = *module;
    space->used.count = kept;
    kept = 0;
    VECTOR_EACH (module, &space->modules) {
        if (map_get(&mapped, (*module)->serial)) {
            space->modules.items[kept++] = *module;
            continue;
        }
        space->changed_at = (*module)->is_read ? clock_now() : space->changed_at;
        destroy_module(*module);
    }
    space->modules.count = kept;
}

static void refresh(struct address_space *space)
{
    uint64_t began = clock_now();
    SCOPED(buffer_deinit) struct buffer text = {0};
    if (began < space->refresh_due || !process_load(space->process, "maps", 64 * MIB, &text) ||
        !text.length)
        return;
    SCOPED(map_deinit) struct map earlier = {0};
    size_t earlier_count = space->modules.count;
    for (size_t i = 0; i < earlier_count; i++)
        map_set(&earlier, space->modules.items[i]->module.base, (uint32_t)i + 1);

    space->regions.count = 0;
    uint32_t serial = next_serial();
    struct line first = {
        0}; /* Of the file's mappings. In a small one, several have the offset 0. */
    struct code_module *module = NULL;
    for (char *rest = text.data, *next; (next = strsep(&rest, "\n"));) {
        struct line line;
        if (!parse_line(next, &line))
            continue;
        bool is_file = (line.inode && !text_starts_with(line.path, "/dev/")) ||
                       text_starts_with(line.path, "/dev/shm/") || strcmp(line.path, "[vdso]") == 0;
        if (is_file && (!first.path || line.inode != first.inode || line.device != first.device)) {
            first = line;
            module = NULL;
        }
        if (!line.is_code)
            continue;
        if (is_file && !module && !first.offset)
            module = module_for(space, &earlier, earlier_count, &first);
        VECTOR_PUSH(&space->regions,
                    (struct code_region){line.start, line.end, is_file ? module : NULL, serial});
    }
    drop_unmapped(space);
    uint64_t now = clock_now();
    space->refresh_due = now + (now - began) * REFRESH_DIVISOR;
}

static void read_build_id(struct code_module *module, const struct memory *memory,
                          struct image_segment notes)
{
    uint8_t bytes[NOTES_LIMIT];
    struct reader all = reader_over(
        bytes, memory_read_some(memory, notes.start, bytes, MIN(notes.length, sizeof bytes)));
    while (reader_remaining(&all)) {
        size_t name_size = reader_u32(&all);
        size_t size = reader_u32(&all);
        uint32_t type = reader_u32(&all);
        const uint8_t *name = reader_bytes(&all, (name_size + 3) / 4 * 4);
        uint64_t address = notes.start + all.position;
        const uint8_t *id = reader_bytes(&all, (size + 3) / 4 * 4);
        if (id && type == NT_GNU_BUILD_ID && name_size == 4 && memcmp(name, "GNU", 4) == 0 &&
            size <= BUILD_ID_LIMIT) {
            memcpy(module->module.build_id, id, size);
            module->module.build_id_length = size;
            module->witness_address = address;
        }
    }
}

static void read_module(struct code_module *module, const struct memory *memory)
{
    struct loaded_image *image = &module->module.image;
    module->is_read = true;
    if (!loaded_image_init(image, memory, module->module.base))
        return;
    /* Without a build id, the offset of the section headers is what differs between two files. */
    module->witness_address = module->module.base + offsetof(Elf64_Ehdr, e_shoff);
    for (size_t i = 0; i < image->note_count; i++)
        read_build_id(module, memory, image->notes[i]);
    module->is_sound =
        memory_read(memory, module->witness_address, module->witness, sizeof module->witness);

    const char *name = text_base_name(module->module.path);
    module->is_permanent = strcmp(name, "[vdso]") == 0 || strcmp(name, "libc.so.6") == 0 ||
                           text_starts_with(name, "ld-linux") || text_starts_with(name, "ld-musl");

    /* A build id can be given by hand, so it does not stand alone. */
    const struct native_module *own = &module->module;
    uint64_t seed = XXH3_64bits_withSeed(own->path, strlen(own->path),
                                         own->build_id_length ? image->unwind_index - image->bias +
                                                                    (own->inode << 32)
                                                              : module->serial);
    module->identity = XXH3_64bits_withSeed(own->build_id, own->build_id_length, seed);
}

static bool is_gone(const struct address_space *space, uint64_t address)
{
    uint8_t byte = 0;
    return memory_gather(&space->process->memory, &(struct memory_range){address, 1, &byte}, 1) ==
           ESRCH;
}

static struct code_region *search(const struct address_space *space, uint64_t address)
{
    for (size_t low = 0, high = space->regions.count; low < high;) {
        struct code_region *region = &space->regions.items[(low + high) / 2];
        if (address < region->start)
            high = (low + high) / 2;
        else if (address >= region->end)
            low = (low + high) / 2 + 1;
        else
            return region;
    }
    return NULL;
}

bool address_space_has(const struct address_space *space, uint64_t address)
{
    return search(space, address);
}

const struct code_region *address_space_find(struct address_space *space, uint64_t address)
{
    struct code_region *region = search(space, address);
    if (!region || (!region->module && clock_now() > space->refresh_due + GENERATED_LIFETIME)) {
        refresh(space);
        region = search(space, address);
    }
    struct code_module *module = region ? region->module : NULL;
    if (!module)
        return region;
    if (!module->is_read)
        read_module(module, &space->process->memory);
    if (!module->is_sound) {
        if (is_gone(space, address))
            return NULL;
        region->module = NULL; /* A file that is no ELF image holds generated code. */
    } else if (module->checked_round != space->round + 1) {
        module->checked_round = space->round + 1;
        VECTOR_PUSH(&space->used, module);
    }
    return region;
}

enum space_check address_space_check(struct address_space *space, bool strict, uint64_t moment)
{
    struct memory_range ranges[CHECK_LIMIT];
    struct code_module *modules[CHECK_LIMIT];
    uint8_t found[CHECK_LIMIT][sizeof modules[0]->witness];
    uint64_t now = clock_now();
    moment = moment ? moment : now;
    size_t count = 0;
    VECTOR_EACH (module, &space->used) {
        bool is_trusted =
            (*module)->is_permanent || moment < (*module)->checked_at + CHECK_LIFETIME;
        if (count == CHECK_LIMIT || (is_trusted && !(*module)->has_been_read))
            continue;
        (*module)->has_been_read = false;
        modules[count] = *module;
        ranges[count] =
            (struct memory_range){(*module)->witness_address, sizeof found[0], found[count], 0};
        count++;
    }
    /* Generated code has no witness, but what was read of it is void if the process is gone. */
    bool has_ended = count ? memory_gather(&space->process->memory, ranges, count) == ESRCH
                           : strict && is_gone(space, MEMORY_PAGE);
    space->used.count = 0;
    space->round++;
    if (has_ended)
        return SPACE_GONE;
    bool holds = true;
    for (size_t i = 0; i < count; i++) {
        modules[i]->is_sound = ranges[i].copied == sizeof found[i] &&
                               memcmp(found[i], modules[i]->witness, sizeof found[i]) == 0;
        modules[i]->checked_at = now;
        holds &= modules[i]->is_sound;
    }
    if (holds)
        return SPACE_UNCHANGED;
    space->refresh_due = 0;
    refresh(space);
    return SPACE_CHANGED;
}

#include "target/core.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "target/command_line.h"

enum {
    SEGMENT_LIMIT = 1 << 20,
    NOTES_LIMIT = 256 << 20,

    /* In struct elf_prstatus and struct elf_prpsinfo, which begin alike on both processors. */
    STATUS_SIGNAL = 12,
    STATUS_TID = 32,
    INFO_PID = 24,
    INFO_ARGUMENTS = 56,
    INFO_ARGUMENTS_SIZE = 80,
};

struct core_segment {
    uint64_t address, size;
    uint64_t offset, stored_size;
    bool writable;
};

static bool read_at(const struct core *core, uint64_t offset, void *destination, size_t length)
{
    return pread(core->descriptor, destination, length, (off_t)offset) == (ssize_t)length;
}

static const struct core_segment *find_segment(const struct core *core, uint64_t address)
{
    size_t low = 0;
    size_t high = core->segments.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const struct core_segment *segment = &core->segments.items[middle];
        if (address < segment->address)
            high = middle;
        else if (address - segment->address >= segment->size)
            low = middle + 1;
        else
            return segment;
    }
    return NULL;
}

static size_t read_some(struct core *core, bool with_files, uint64_t address, uint8_t *destination,
                        size_t length)
{
    const struct core_segment *segment = find_segment(core, address);
    uint64_t within = segment ? address - segment->address : 0;
    if (segment && within < segment->stored_size) {
        ssize_t count =
            pread(core->descriptor, destination, MIN(length, segment->stored_size - within),
                  (off_t)(segment->offset + within));
        return (size_t)MAX(count, 0);
    }
    /* What the process could write to need not be what the file says. */
    if (!with_files || (segment && segment->writable))
        return 0;
    return core_files_read(&core->files, address, destination, length);
}

static int gather(struct core *core, bool with_files, struct memory_range *ranges, size_t count)
{
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        range->copied = 0;
        for (size_t got = 1; got && range->copied < range->length; range->copied += got)
            got = read_some(core, with_files, range->address + range->copied,
                            (uint8_t *)range->destination + range->copied,
                            range->length - range->copied);
    }
    return 0;
}

static int gather_all(void *core, struct memory_range *ranges, size_t count)
{
    return gather(core, true, ranges, count);
}

static int gather_stored(void *core, struct memory_range *ranges, size_t count)
{
    return gather(core, false, ranges, count);
}

/* A count, the unit of offsets, a start, an end and an offset for each mapping, then the paths. */
static void read_mappings(struct core *core, struct reader note)
{
    uint64_t count = reader_u64(&note);
    uint64_t unit = reader_u64(&note);
    struct reader ranges = reader_slice(&note, MIN(count, NOTES_LIMIT) * 3 * sizeof(uint64_t));
    while (reader_remaining(&ranges) && reader_remaining(&note)) {
        const char *path = (const char *)note.data + note.position;
        if (!reader_bytes(&note, strnlen(path, reader_remaining(&note)) + 1))
            return;
        uint64_t start = reader_u64(&ranges);
        uint64_t end = reader_u64(&ranges);
        mappings_add(&core->mappings, start, end, reader_u64(&ranges) * unit, path);
    }
}

static void read_command(struct core *core, struct reader note)
{
    core->pid = (pid_t)reader_field(&note, INFO_PID, 4);
    reader_bytes(&note, INFO_ARGUMENTS);
    const char *arguments = (const char *)reader_bytes(&note, INFO_ARGUMENTS_SIZE);
    size_t length = arguments ? strnlen(arguments, INFO_ARGUMENTS_SIZE) : 0;
    SCOPED_FREE char *command = command_line_from_bytes(arguments ? arguments : "", length);
    snprintf(core->command, sizeof core->command, "%s", command);
}

static uint64_t entry_point(struct reader auxiliary)
{
    while (reader_remaining(&auxiliary)) {
        uint64_t key = reader_u64(&auxiliary);
        uint64_t value = reader_u64(&auxiliary);
        if (key == AT_ENTRY)
            return value;
    }
    return 0;
}

static void read_notes(struct core *core, const Elf64_Phdr *header, uint64_t file_size,
                       uint64_t *entry)
{
    size_t size = MIN(MIN(header->p_filesz, file_size), NOTES_LIMIT);
    SCOPED_FREE uint8_t *bytes = heap_allocate(size, 1);
    ssize_t count = pread(core->descriptor, bytes, size, (off_t)header->p_offset);
    struct reader notes = reader_over(bytes, (size_t)MAX(count, 0));
    while (reader_remaining(&notes)) {
        size_t owner_size = reader_u32(&notes);
        size_t note_size = reader_u32(&notes);
        uint32_t type = reader_u32(&notes);
        const uint8_t *owner = reader_bytes(&notes, roundup(owner_size, 4));
        struct reader note = reader_slice(&notes, roundup(note_size, 4));
        if (notes.failed || owner_size != sizeof "CORE" || memcmp(owner, "CORE", owner_size) != 0)
            continue;
        if (type == NT_PRSTATUS && !core->tids.count)
            core->signal = (int)reader_field(&note, STATUS_SIGNAL, 2);
        if (type == NT_PRSTATUS)
            VECTOR_PUSH(&core->tids, (pid_t)reader_field(&note, STATUS_TID, 4));
        else if (type == NT_PRPSINFO)
            read_command(core, note);
        else if (type == NT_AUXV)
            *entry = entry_point(note);
        else if (type == NT_FILE)
            read_mappings(core, note);
    }
}

static int compare_segments(const void *left, const void *right)
{
    uint64_t one = ((const struct core_segment *)left)->address;
    uint64_t other = ((const struct core_segment *)right)->address;
    return (one > other) - (one < other);
}

static void read_segments(struct core *core, const Elf64_Ehdr *file, uint64_t file_size)
{
    /* A count that does not fit in the header is kept in the first section's. */
    Elf64_Shdr section = {.sh_info = file->e_phnum};
    if (file->e_phnum == PN_XNUM)
        read_at(core, file->e_shoff, &section, sizeof section);
    uint64_t entry = 0;
    bool has_notes = false;
    for (size_t i = 0; i < MIN(section.sh_info, SEGMENT_LIMIT); i++) {
        Elf64_Phdr header;
        if (!read_at(core, file->e_phoff + i * sizeof header, &header, sizeof header)) {
            core->truncated = true;
            break;
        }
        core->truncated |= header.p_filesz && (header.p_offset > file_size ||
                                               header.p_filesz > file_size - header.p_offset);
        if (header.p_type == PT_NOTE && !has_notes)
            read_notes(core, &header, file_size, &entry);
        has_notes |= header.p_type == PT_NOTE;
        if (header.p_type == PT_LOAD)
            VECTOR_PUSH(&core->segments,
                        (struct core_segment){header.p_vaddr, header.p_memsz, header.p_offset,
                                              MIN(header.p_filesz, header.p_memsz),
                                              header.p_flags & PF_W});
    }
    if (core->segments.count)
        qsort(core->segments.items, core->segments.count, sizeof *core->segments.items,
              compare_segments);
    VECTOR_EACH (mapping, &core->mappings)
        if (entry >= mapping->start && entry < mapping->end)
            core->executable = mapping->path;
}

static bool check_header(const struct core *core, Elf64_Ehdr *file, struct error *error)
{
    if (!read_at(core, 0, file, sizeof *file) || memcmp(file->e_ident, ELFMAG, SELFMAG) != 0)
        return error_set(error, "it is not an ELF file; if it is compressed, unpack it first");
    if (file->e_ident[EI_CLASS] != ELFCLASS64 || file->e_ident[EI_DATA] != ELFDATA2LSB ||
        (file->e_machine != EM_X86_64 && file->e_machine != EM_AARCH64))
        return error_set(error, "it is from another kind of processor; use one of x86-64 or arm64");
    if (file->e_type != ET_CORE)
        return error_set(error, "it is a program or a library; give the core file instead");
    return true;
}

static bool load(struct core *core, const struct stat *status, struct error *error)
{
    Elf64_Ehdr file;
    if (!S_ISREG(status->st_mode))
        return error_set(error, "it is not a regular file; give the core file itself");
    if (!check_header(core, &file, error))
        return false;
    read_segments(core, &file, (uint64_t)status->st_size);
    core->files = (struct core_files){&core->mappings, &core->stored, status->st_mtime};
    if (core->mappings.count && core->segments.count)
        return true;
    if (core->truncated)
        return error_set(error, "it is cut short; " CORE_TRUNCATION_ADVICE);
    return error_set(error, "it does not list the process's memory and files; take another");
}

bool core_init(struct core *core, const char *path, struct error *error)
{
    *core = (struct core){.memory = {core, gather_all}, .stored = {core, gather_stored}};
    core->executable = "";
    core->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    if (core->descriptor < 0 || fstat(core->descriptor, &status) != 0) {
        error_set_errno(error, errno, "cannot open core file %s", path);
        return error_advise(error, "check the path and its permissions");
    }
    return load(core, &status, error) || error_wrap(error, "cannot read core file %s", path);
}

void core_deinit(struct core *core)
{
    core_files_deinit(&core->files);
    mappings_deinit(&core->mappings);
    VECTOR_DEINIT(&core->segments);
    VECTOR_DEINIT(&core->tids);
    scope_close(&core->descriptor);
}

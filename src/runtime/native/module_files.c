#include "runtime/native/module_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/sysmacros.h>
#include <zlib.h>

#include "base/file.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "target/root_files.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define CHECKSUM_LIMIT (1024 * MIB)

/* How to know the right debug file: by build id if there is one, else by checksum. */
struct proof {
    const uint8_t *id;
    size_t id_length;
    bool has_checksum;
    uint32_t checksum;
};

/* The maps of a process in a chroot have its paths as seen from outside. */
static const char *path_in_root(const struct module_search *search)
{
    SCOPED_FREE char *root = process_link(search->process, "root");
    const char *path = search->module->path;
    return text_starts_with(path, root) && path[strlen(root)] == '/' ? path + strlen(root) : path;
}

/*
 * On overlayfs and Btrfs, stat and /proc/PID/maps give different numbers for one file. So we
 * compare the module's with those of our own mapping.
 */
static bool is_same_inode(const struct elf_file *file, const struct native_module *module)
{
    SCOPED(buffer_deinit) struct buffer maps = {0};
    if (!file_load(AT_FDCWD, "/proc/self/maps", 16 * MIB, &maps))
        return false;
    SCOPED_FREE char *start = heap_format("%08" PRIxPTR "-", (uintptr_t)file->data);
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));) {
        if (!text_starts_with(line, start))
            continue;
        for (int field = 0; field < 3; field++)
            strsep(&line, " ");
        if (!line)
            return false;
        unsigned long high = strtoul(line, &line, 16);
        unsigned long low = strtoul(line + (*line == ':'), &line, 16);
        return makedev(high, low) == module->device && strtoull(line, NULL, 10) == module->inode;
    }
    return false;
}

static bool try_own(const struct native_module *module, int descriptor, struct elf_file *file)
{
    if (elf_file_map(file, descriptor) &&
        (module->build_id_length && file->build_id.length
             ? elf_file_has_build_id(file, module->build_id, module->build_id_length)
             : is_same_inode(file, module)))
        return true;
    elf_file_deinit(file);
    return false;
}

/* The kernel follows these links to a deleted file too, but only for CAP_SYS_ADMIN and its like. */
static int open_mapping(const struct module_search *search)
{
    SCOPED_FREE char *name = heap_format("map_files/%" PRIx64 "-%" PRIx64, search->module->base,
                                         search->module->first_end);
    return file_reopen_regular(process_open(search->process, name, O_PATH));
}

bool module_find_file(const struct module_search *search, struct elf_file *file)
{
    const struct native_module *module = search->module;
    if (module->path[0] != '/')
        return false;
    return try_own(module, open_mapping(search), file) ||
           try_own(module, root_open_file(search->process, path_in_root(search)), file) ||
           try_own(module, file_reopen_regular(process_open(search->process, "exe", O_PATH)), file);
}

static bool is_proven(const struct elf_file *file, const struct proof *proof)
{
    if (proof->id_length && file->build_id.length)
        return elf_file_has_build_id(file, proof->id, proof->id_length);
    return proof->has_checksum && file->length <= CHECKSUM_LIMIT &&
           crc32_z(0, file->data, file->length) == proof->checksum;
}

static bool try_debug(int descriptor, const struct proof *proof, struct elf_file *file)
{
    /* A link may have the name of the stripped file itself, which has the right build id. */
    Elf64_Shdr section;
    if (elf_file_map(file, descriptor) &&
        (elf_file_find_type(file, SHT_SYMTAB, &section) ||
         elf_file_find(file, ".debug_info", &section) ||
         elf_file_find(file, ".debug_str", &section)) &&
        is_proven(file, proof))
        return true;
    elf_file_deinit(file);
    return false;
}

/* Takes over `path`. */
static bool try_both_roots(const struct module_search *search, char *path,
                           const struct proof *proof, struct elf_file *file)
{
    SCOPED_FREE char *owned = path;
    return try_debug(root_open_file(search->process, owned), proof, file) ||
           try_debug(file_reopen_regular(open(owned, O_PATH | O_CLOEXEC)), proof, file);
}

static bool try_build_id(const struct module_search *search, const struct proof *proof,
                         struct elf_file *file)
{
    if (proof->id_length < 2 || proof->id_length > BUILD_ID_LIMIT)
        return false;
    char digits[2 * BUILD_ID_LIMIT + 1];
    for (size_t i = 0; i < proof->id_length; i++)
        snprintf(digits + 2 * i, 3, "%02x", proof->id[i]);
    char *path = heap_format(DEBUG_FOLDER "/.build-id/%.2s/%s.debug", digits, digits + 2);
    return try_both_roots(search, path, proof, file);
}

bool module_find_debug_file(const struct module_search *search, const struct elf_file *own,
                            struct elf_file *file)
{
    struct proof proof = {search->module->build_id, search->module->build_id_length};
    if (try_build_id(search, &proof, file))
        return true;

    struct reader link = elf_file_named_contents(own, ".gnu_debuglink");
    const char *name = elf_next_string(&link);
    reader_bytes(&link, roundup(link.position, 4) - link.position);
    proof.checksum = reader_u32(&link);
    proof.has_checksum = true;
    if (link.failed || strchr(name, '/'))
        return false;
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", ".debug/"}, {DEBUG_FOLDER, ""}};
    const char *path = path_in_root(search);
    int folder_length = (int)(text_base_name(path) - path);
    for (size_t i = 0; i < ARRAY_LENGTH(places); i++) {
        char *candidate =
            heap_format("%s%.*s%s%s", places[i].before, folder_length, path, places[i].after, name);
        if (try_both_roots(search, candidate, &proof, file))
            return true;
    }
    return false;
}

bool module_find_shared_debug_file(const struct module_search *search, const struct elf_file *debug,
                                   struct elf_file *file)
{
    struct reader link = elf_file_named_contents(debug, ".gnu_debugaltlink");
    const char *name = elf_next_string(&link);
    if (!name)
        return false;
    struct proof proof = {link.data + link.position, reader_remaining(&link)};
    if (try_build_id(search, &proof, file))
        return true;
    /* Debian names it in full. The job must not send us to just any file of ours. */
    if (text_starts_with(name, DEBUG_FOLDER "/") && !strstr(name, ".."))
        return try_both_roots(search, heap_copy_string(name), &proof, file);
    const char *path = path_in_root(search);
    int folder_length = name[0] == '/' ? 0 : (int)(text_base_name(path) - path);
    SCOPED_FREE char *beside = heap_format("%.*s%s", folder_length, path, name);
    return try_debug(root_open_file(search->process, beside), &proof, file);
}

/*
 * Each line is "START SIZE NAME", with the numbers in hexadecimal. A compiler appends one whenever
 * it generates code, and may reuse addresses. The names stay in the file, which can be large.
 */
#include <ctype.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "runtime/native/symbols.h"
#include "target/root_files.h"

enum {
    ENTRY_LIMIT = 512 * 1024, /* Then the older half is forgotten. */
    CHUNK_SIZE = 64 * 1024,
    BACKLOG_LIMIT = 64 * 1024 * 1024
};

struct entry {
    uint64_t start, size;
    off_t line;
};

struct perf_map {
    char *path;
    ino_t inode;
    off_t position;  /* How far it has been read. */
    bool is_in_line; /* That is in the middle of a line which is being skipped. */
    VECTOR(struct entry) entries;
    char line[1024];
};

void perf_map_destroy(struct perf_map *map)
{
    if (!map)
        return;
    VECTOR_DEINIT(&map->entries);
    free(map->path);
    free(map);
}

/* Returns the name, or NULL. */
static const char *parse_line(const char *line, struct entry *entry)
{
    char *at = NULL;
    entry->start = strtoull(line, &at, 16);
    if (!isxdigit((uint8_t)*line) || *at != ' ' || !isxdigit((uint8_t)at[1]))
        return NULL;
    entry->size = strtoull(at, &at, 16);
    return *at == ' ' && at[1] ? at + 1 : NULL;
}

static void add_line(struct perf_map *map, const char *line)
{
    struct entry entry = {.line = map->position};
    if (map->is_in_line || !parse_line(line, &entry))
        return;
    if (map->entries.count == ENTRY_LIMIT) {
        map->entries.count /= 2;
        memcpy(map->entries.items, map->entries.items + map->entries.count,
               map->entries.count * sizeof entry);
    }
    VECTOR_PUSH(&map->entries, entry);
}

/* A last line without its newline is still being written, and waits for the next time. */
static void read_on(struct perf_map *map, int file, off_t size)
{
    if (size - map->position > BACKLOG_LIMIT) {
        map->entries.count = 0;
        map->position = size - BACKLOG_LIMIT;
        map->is_in_line = true;
    }
    SCOPED_FREE char *chunk = heap_resize(NULL, CHUNK_SIZE + 1, 1);
    while (map->position < size) {
        ssize_t length = pread(file, chunk, CHUNK_SIZE, map->position);
        if (length <= 0)
            return;
        char *line = chunk;
        for (char *end; (end = memchr(line, '\n', (size_t)(chunk + length - line)));) {
            *end = '\0';
            add_line(map, line);
            map->is_in_line = false;
            map->position += end + 1 - line;
            line = end + 1;
        }
        if (length < CHUNK_SIZE)
            return;
        if (line == chunk) {
            chunk[length] = '\0';
            add_line(map, chunk);
            map->is_in_line = true;
            map->position += length;
        }
    }
}

static void start_over(struct perf_map *map)
{
    map->entries.count = 0;
    map->position = 0;
    map->is_in_line = false;
}

/* Anybody can put a file in /tmp. */
static bool is_trusted(const struct process *process, const struct stat *status)
{
    int64_t user = 0;
    return status->st_uid == 0 ||
           (proc_read_status(process->directory, "status", "Uid", &user) && user == status->st_uid);
}

static const char *find_name(struct perf_map *map, int file, uint64_t address)
{
    for (size_t i = map->entries.count; i-- > 0;) {
        const struct entry *entry = &map->entries.items[i];
        if (address < entry->start || address - entry->start >= entry->size)
            continue;
        ssize_t length = pread(file, map->line, sizeof map->line - 1, entry->line);
        map->line[MAX(length, 0)] = '\0';
        map->line[strcspn(map->line, "\r\n")] = '\0';
        struct entry now;
        const char *name = parse_line(map->line, &now);
        if (name && now.start == entry->start && now.size == entry->size)
            return name;
        start_over(map); /* The file has been rewritten. */
        break;
    }
    return NULL;
}

const char *perf_map_lookup(struct perf_map **map, const struct process *process, uint64_t address)
{
    if (!*map) {
        int64_t pid = process->pid;
        proc_read_status(process->directory, "status", "NSpid", &pid);
        *map = heap_allocate(1, sizeof **map);
        (*map)->path = heap_format("/tmp/perf-%d.map", (int)pid);
    }
    SCOPED_CLOSE int file = root_open_file(process, (*map)->path);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0 || !is_trusted(process, &status))
        return NULL;
    if (status.st_ino != (*map)->inode || status.st_size < (*map)->position)
        start_over(*map);
    (*map)->inode = status.st_ino;
    read_on(*map, file, status.st_size);
    return find_name(*map, file, address);
}

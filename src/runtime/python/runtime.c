#include "runtime/python/runtime.h"

#include <ctype.h>

#include "base/heap.h"
#include "base/reader.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/native/loaded_image.h"

enum {
    SCAN_STEP = 64 << 10,
    SCAN_OVERLAP = 128, /* More than any pattern needs. */
    SCAN_LIMIT = 32 << 20,
    SEARCH_LIMIT = 1 << 18, /* Reads and pages, in all images: the job chooses how many it has. */
};

struct meter {
    const struct memory *source;
    size_t left;
};

static int gather_metered(void *context, struct memory_range *ranges, size_t count)
{
    struct meter *meter = context;
    for (size_t i = 0; i < count; i++) {
        meter->left -= MIN(1 + ranges[i].length / MEMORY_PAGE, meter->left);
        ranges[i].copied = 0;
    }
    return meter->left ? memory_gather(meter->source, ranges, count) : 0;
}

/* Returns non-zero if `bytes`, which are at `address`, begin with what is sought. */
typedef uint64_t pattern(const struct python_runtime *runtime, uint64_t address,
                         struct reader *bytes);

/* Tries each 8-byte boundary in the image's data, and returns the first match's result. */
static uint64_t scan(const struct python_runtime *runtime, const struct loaded_image *image,
                     pattern *matches)
{
    SCOPED_FREE uint8_t *chunk = heap_allocate(SCAN_STEP + SCAN_OVERLAP, 1);
    for (size_t i = 0; i < image->writable_count; i++) {
        uint64_t start = image->writable[i].start & ~(uint64_t)7;
        for (size_t done = 0; done < MIN(image->writable[i].length, SCAN_LIMIT);
             done += SCAN_STEP) {
            size_t wanted = MIN(image->writable[i].length - done + 8, SCAN_STEP + SCAN_OVERLAP);
            size_t size = memory_read_some(runtime->memory, start + done, chunk, wanted);
            for (size_t at = 0; at < MIN(size, SCAN_STEP); at += 8) {
                struct reader bytes = reader_over(chunk + at, MIN(size - at, SCAN_OVERLAP));
                uint64_t result = matches(runtime, start + done + at, &bytes);
                if (result)
                    return result;
            }
        }
    }
    return 0;
}

static uint64_t match_table(const struct python_runtime *runtime, uint64_t address,
                            struct reader *bytes)
{
    (void)runtime;
    const uint8_t *cookie = reader_bytes(bytes, strlen(PYTHON_TABLE_COOKIE));
    bool found = cookie && memcmp(cookie, PYTHON_TABLE_COOKIE, strlen(PYTHON_TABLE_COOKIE)) == 0;
    return found && reader_u64(bytes) >> 24 == 3 ? address : 0;
}

/* Takes a number of one or two digits, and returns it with the character that follows. */
static uint32_t next_number(struct reader *bytes, uint8_t first, uint8_t *following)
{
    *following = reader_u8(bytes);
    bytes->failed |= !isdigit(first);
    if (!isdigit(*following))
        return first - '0';
    uint32_t number = (first - '0') * 10 + (*following - '0');
    *following = reader_u8(bytes);
    return number;
}

/* sys.version is built in a static buffer: "3.9.18 (main, ..." or "3.8.0rc1+ | packaged by ...". */
static uint64_t match_version_text(const struct python_runtime *runtime, uint64_t address,
                                   struct reader *bytes)
{
    (void)runtime;
    (void)address;
    uint8_t major = reader_u8(bytes);
    if ((major != '2' && major != '3') || reader_u8(bytes) != '.')
        return 0;
    uint8_t next = 0;
    uint32_t minor = next_number(bytes, reader_u8(bytes), &next);
    bytes->failed |= next != '.';
    uint32_t micro = next_number(bytes, reader_u8(bytes), &next);
    uint32_t level = 0xf0;
    if (next == 'a' || next == 'b' || (next == 'r' && reader_u8(bytes) == 'c')) {
        level = next == 'r' ? 0xc0 : 0xa0 + (next - 'a') * 0x10;
        level |= next_number(bytes, reader_u8(bytes), &next) & 0xf;
    }
    if (next == '+')
        next = reader_u8(bytes);
    uint8_t opening = reader_u8(bytes);
    if (bytes->failed || next != ' ' || (opening != '(' && opening != '|'))
        return 0;
    return (uint32_t)(major - '0') << 24 | minor << 16 | micro << 8 | level;
}

/* A runtime that has started, and whose newest interpreter has a thread that points back to it. */
static uint64_t match_runtime(const struct python_runtime *runtime, uint64_t address,
                              struct reader *bytes)
{
    const struct python_layout *layout = &runtime->layout;
    uint64_t interpreter = reader_field(bytes, (size_t)layout->runtime_interpreters, 8);
    if (reader_field(bytes, (size_t)layout->runtime_initialized, 4) != 1 ||
        reader_field(bytes, (size_t)layout->runtime_initialized - 4, 4) != 1 || !interpreter)
        return 0;
    uint64_t thread = memory_pointer(runtime->memory, interpreter + layout->interpreter_threads);
    uint64_t back = memory_pointer(runtime->memory, thread + layout->thread_interpreter);
    return thread && back == interpreter ? address : 0;
}

static uint32_t table_version(const struct python_runtime *runtime)
{
    uint8_t head[16];
    struct reader bytes =
        reader_over(head, memory_read_some(runtime->memory, runtime->address, head, sizeof head));
    return match_table(runtime, runtime->address, &bytes) ? (uint32_t)reader_field(&bytes, 8, 4)
                                                          : 0;
}

static enum python_presence examine(struct python_runtime *runtime,
                                    const struct loaded_image *image, bool may_hide,
                                    struct error *error)
{
    runtime->address = loaded_image_symbol(image, "_PyRuntime");
    bool exported = runtime->address || loaded_image_symbol(image, "Py_GetVersion");
    if (!exported && !may_hide)
        return PYTHON_ABSENT;
    if (!runtime->address)
        runtime->address = scan(runtime, image, match_table);

    uint32_t version = table_version(runtime);
    if (!version)
        version =
            (uint32_t)memory_field(runtime->memory, loaded_image_symbol(image, "Py_Version"), 4);
    if (!version)
        version = (uint32_t)scan(runtime, image, match_version_text);
    if (!version)
        return exported ? PYTHON_STARTING : PYTHON_ABSENT;

    if (!python_layout_load(&runtime->layout, runtime->memory, runtime->address, version, error))
        return PYTHON_UNSUPPORTED;
    if (!runtime->address)
        runtime->address = scan(runtime, image, match_runtime);
    if (!runtime->address ||
        !memory_pointer(runtime->memory, runtime->address + runtime->layout.runtime_interpreters))
        return PYTHON_STARTING;

    char text[sizeof runtime->version - 1];
    python_version_text(version, text, sizeof text);
    snprintf(runtime->version, sizeof runtime->version, "%s%s", text,
             runtime->layout.free_threaded ? "t" : "");
    return PYTHON_FOUND;
}

static enum python_presence search(struct python_runtime *runtime, const mapping_list *mappings,
                                   const char *executable, struct error *error)
{
    enum python_presence best = PYTHON_ABSENT;
    /* The likely images go first. A process may also hold a copy of Python that it never starts. */
    for (int likely = 1; likely >= 0; likely--) {
        VECTOR_EACH (mapping, mappings) {
            const char *name = text_base_name(mapping->path);
            bool may_hide = text_starts_with(executable, mapping->path) ||
                            text_starts_with(name, "libpython") || text_starts_with(name, "python");
            /* Reading a device's mapping could disturb the device. */
            bool device = text_starts_with(mapping->path, "/dev/") &&
                          !text_starts_with(mapping->path, "/dev/shm/");
            struct loaded_image image;
            if (mapping->offset || may_hide != likely || device ||
                !loaded_image_init(&image, runtime->memory, mapping->start))
                continue;
            enum python_presence presence = examine(runtime, &image, may_hide, error);
            if (presence == PYTHON_FOUND)
                return presence;
            best = MAX(best, presence);
        }
    }
    return best;
}

enum python_presence python_runtime_find(struct python_runtime *runtime,
                                         const struct memory *memory, const mapping_list *mappings,
                                         const char *executable, struct error *error)
{
    struct memory metered = {&(struct meter){memory, SEARCH_LIMIT}, gather_metered};
    *runtime = (struct python_runtime){.memory = &metered};
    enum python_presence presence = search(runtime, mappings, executable, error);
    runtime->memory = memory;
    return presence;
}

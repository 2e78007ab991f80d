#include "runtime/jvm/runtime.h"

#include <ctype.h>

#include "base/scope.h"
#include "base/text.h"
#include "target/block_cache.h"

enum {
    CACHED_PAGES = 64,
    LIBRARY_LIMIT = 8,
    FLAG_LIMIT = 4096,
    CODELET_LIMIT = 1024,
    ENTRY_SEARCH = 1024, /* Bytes. */
    OLDEST_MAJOR = 8,
    MAJOR_WITHOUT_ZEROES = 20, /* From here on, UNSIGNED5 has no zero byte. */
};

bool jvm_range_has(struct jvm_range range, uint64_t address)
{
    return address >= range.start && address < range.end;
}

const struct jvm_code_heap *jvm_heap_of(const struct jvm_runtime *runtime, uint64_t address)
{
    for (size_t i = 0; i < runtime->heap_count; i++)
        if (jvm_range_has(runtime->heaps[i].range, address))
            return &runtime->heaps[i];
    return NULL;
}

uint32_t jvm_read_number(const struct jvm_runtime *runtime, struct reader *reader)
{
    const unsigned longest = 5;
    const unsigned first_high_byte = 192;
    uint32_t excluded = runtime->major >= MAJOR_WITHOUT_ZEROES;
    uint32_t sum = 0;
    for (unsigned i = 0; i < longest; i++) {
        uint8_t byte = reader_u8(reader);
        reader->failed |= byte < excluded;
        sum += (byte - excluded) << 6 * i;
        if (byte < first_high_byte)
            break;
    }
    return reader->failed ? 0 : sum;
}

/* "OpenJDK 64-Bit Server VM (25.472-b08) for linux-amd64 JRE (1.8.0_472-b08), built on ..." */
static void read_version(struct jvm_runtime *runtime, const struct memory *memory)
{
    const struct jvm_layout *layout = &runtime->layout;
    char text[256];
    memory_string(memory, memory_pointer(memory, layout->description), text, sizeof text);
    /* A vendor may put its own name first. */
    const char *found = strstr(text, "JRE (");
    while (found && !(found[0] == '(' && isdigit((unsigned char)found[1])))
        found = strchr(found + 1, '(');
    const char *version = found ? found + 1 : "";
    snprintf(runtime->version, sizeof runtime->version, "%.*s",
             (int)strspn(version, "0123456789._"), version);
    /* JDK 8 gives HotSpot's own version, which is 25. */
    runtime->major = layout->code_heaps == JVM_ABSENT
                         ? OLDEST_MAJOR
                         : (int)memory_field(memory, layout->major_version, sizeof(uint16_t));
}

static void read_flags(struct jvm_runtime *runtime, const struct memory *memory)
{
    const struct jvm_layout *layout = &runtime->layout;
    struct jvm_flags *flags = &runtime->flags;
    /* These two have come and gone, and were on when they went. */
    const int major_with_generational_z = 24;
    flags->z_is_generational = runtime->major >= major_with_generational_z;
    flags->narrow_classes = true;
    const struct {
        const char *name;
        bool *value;
    } wanted[] = {{"UseCompiler", &flags->compiles},
                  {"DebugNonSafepoints", &flags->maps_all_code},
                  {"UseCompressedOops", &flags->narrow_oops},
                  {"UseCompressedClassPointers", &flags->narrow_classes},
                  {"UseCompactObjectHeaders", &flags->compact_headers},
                  {"UseZGC", &flags->uses_z},
                  {"ZGenerational", &flags->z_is_generational}};
    uint64_t flag = memory_pointer(memory, layout->flags);
    uint64_t count = memory_pointer(memory, layout->flag_count);
    for (size_t i = 0; i < MIN(count, FLAG_LIMIT); i++, flag += layout->flag_size) {
        char name[32];
        memory_string(memory, memory_pointer(memory, flag + layout->flag_name), name, sizeof name);
        for (size_t w = 0; w < ARRAY_LENGTH(wanted); w++)
            if (strcmp(name, wanted[w].name) == 0)
                *wanted[w].value =
                    memory_field(memory, memory_pointer(memory, flag + layout->flag_address), 1);
    }
}

static void add_heap(struct jvm_runtime *runtime, const struct memory *memory, uint64_t heap)
{
    const struct jvm_layout *layout = &runtime->layout;
    const unsigned largest_segment_bits = 16;
    struct jvm_code_heap found = {
        {memory_pointer(memory, heap + layout->heap_memory + layout->space_start),
         memory_pointer(memory, heap + layout->heap_memory + layout->space_end)},
        memory_pointer(memory, heap + layout->heap_segment_map + layout->space_start),
        (unsigned)memory_field(memory, heap + layout->heap_segment_bits, sizeof(int32_t))};
    if (found.range.start < found.range.end && found.segment_bits <= largest_segment_bits)
        runtime->heaps[runtime->heap_count++] = found;
}

static void read_heaps(struct jvm_runtime *runtime, const struct memory *memory)
{
    const struct jvm_layout *layout = &runtime->layout;
    if (layout->code_heaps == JVM_ABSENT) {
        add_heap(runtime, memory, memory_pointer(memory, layout->code_heap));
        return;
    }
    uint64_t list = memory_pointer(memory, layout->code_heaps);
    uint64_t items = memory_pointer(memory, list + layout->list_items);
    uint64_t count = memory_field(memory, list + layout->list_length, sizeof(int32_t));
    for (size_t i = 0; i < MIN(count, JVM_HEAP_LIMIT); i++)
        add_heap(runtime, memory, memory_pointer(memory, items + i * sizeof items));
}

/* Whether these four bytes point the frame pointer at a new frame. */
static bool begins_frame(uint32_t bytes, size_t offset)
{
#if defined(__x86_64__)
    (void)offset;
    return bytes == 0xec8b4855; /* push rbp; mov rbp, rsp */
#else
    return offset % 4 == 0 && (bytes & 0xffc003ff) == 0x910003fd; /* add x29, sp, #N */
#endif
}

/* That of an intrinsic never makes a frame. */
static uint64_t end_of_entry(const struct memory *memory, struct jvm_range codelet)
{
    uint8_t code[ENTRY_SEARCH];
    struct reader bytes =
        reader_over(code, memory_read_some(memory, codelet.start, code,
                                           MIN(codelet.end - codelet.start, sizeof code)));
    for (size_t at = 0; at + sizeof(uint32_t) <= bytes.length; at++)
        if (begins_frame((uint32_t)reader_field(&bytes, at, sizeof(uint32_t)), at))
            return codelet.start + at + sizeof(uint32_t);
    return codelet.end;
}

static void read_interpreter(struct jvm_runtime *runtime, const struct memory *memory)
{
    const struct jvm_layout *layout = &runtime->layout;
    uint64_t queue = memory_pointer(memory, layout->interpreter);
    uint64_t at = memory_pointer(memory, queue + layout->queue_buffer);
    runtime->interpreter = (struct jvm_range){
        at, at + memory_field(memory, queue + layout->queue_end, sizeof(int32_t))};
    for (size_t i = 0; i < CODELET_LIMIT && at < runtime->interpreter.end &&
                       runtime->entry_count < JVM_ENTRY_LIMIT;
         i++) {
        struct jvm_range codelet = {
            at, at + memory_field(memory, at + layout->codelet_size, sizeof(int32_t))};
        char description[32];
        memory_string(memory, memory_pointer(memory, at + layout->codelet_description), description,
                      sizeof description);
        if (text_starts_with(description, "method entry point"))
            runtime->entries[runtime->entry_count++] =
                (struct jvm_range){at, end_of_entry(memory, codelet)};
        at = codelet.end;
    }
}

static enum jvm_search read_runtime(struct jvm_runtime *runtime, const struct loaded_image *image,
                                    struct error *error)
{
    const struct memory *memory = image->memory;
    const char *lacking = NULL;
    enum jvm_layout_result result = jvm_layout_read(&runtime->layout, image, &lacking);
    if (result == JVM_LAYOUT_NO_TABLES) {
        error_set(error, "its JVM does not export HotSpot's tables");
        return JVM_UNKNOWN;
    }
    read_version(runtime, memory);
    if (result == JVM_LAYOUT_LACKING) {
        error_set(error, "its HotSpot does not list %s", lacking);
        return JVM_UNKNOWN;
    }
    /* Java code starts the second thread, so by then all that we read is in place. */
    if (memory_field(runtime->memory, runtime->layout.thread_count, sizeof(int32_t)) < 2)
        return JVM_STARTING;
    memory = runtime->memory;
    runtime->call_stub_return = memory_pointer(memory, runtime->layout.call_stub_return);
    read_heaps(runtime, memory);
    read_interpreter(runtime, memory);
    if (jvm_heap_of(runtime, runtime->interpreter.start) &&
        jvm_heap_of(runtime, runtime->call_stub_return))
        return JVM_FOUND;
    error_set(error, "its HotSpot has no interpreter in its code cache");
    return JVM_UNKNOWN;
}

enum jvm_search jvm_runtime_find(struct jvm_runtime *runtime, const struct memory *memory,
                                 const mapping_list *mappings, struct error *error)
{
    *runtime = (struct jvm_runtime){memory};
    enum jvm_search result = JVM_NOT_THERE;
    size_t tried = 0;
    /* OpenJ9 has two of that name, and a launcher may have one that only passes calls on. */
    VECTOR_EACH (mapping, mappings) {
        if (mapping->offset || strcmp(text_base_name(mapping->path), "libjvm.so") != 0)
            continue;
        SCOPED(block_cache_deinit) struct block_cache pages;
        block_cache_init(&pages, MEMORY_PAGE, CACHED_PAGES);
        block_cache_reset(&pages, memory);
        struct loaded_image image;
        if (!loaded_image_init(&image, &pages.memory, mapping->start))
            continue;
        *runtime = (struct jvm_runtime){memory};
        result = read_runtime(runtime, &image, error);
        if (result == JVM_FOUND) {
            block_cache_reset(&pages, memory);
            read_flags(runtime, &pages.memory);
        }
        if (result != JVM_UNKNOWN || ++tried == LIBRARY_LIMIT)
            break;
    }
    return result;
}

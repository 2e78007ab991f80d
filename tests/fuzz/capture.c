/* Makes a seed of a live process: runs a target on it, and keeps just the bytes that were read. */
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/heap.h"
#include "base/scope.h"
#include "capture/ptrace_registers.h"
#include "image.h"
#include "runtime/jvm/runtime.h"
#include "runtime/python/runtime.h"

enum {
    GRAIN = 16,
    GRAINS = MEMORY_PAGE / GRAIN,
    FIELD_READ = 256, /* Of a longer read, little is usually looked at. */
    TABLE_READ = 16 << 10,
};

/* Each chunk is as likely to be mutated as another, so what was read as a field gets small ones. */
enum use {
    UNUSED,
    IN_BULK,
    AS_FIELD
};
static const size_t chunk_grains[] = {GRAINS, 1024 / GRAIN, 64 / GRAIN};

struct page {
    uint64_t address;
    uint8_t bytes[MEMORY_PAGE], uses[GRAINS];
};

struct capturing {
    struct process process;
    VECTOR(struct page) pages;
    struct map index;
    bool cuts_tables; /* A library's symbols would be most of a seed, and are another target's. */
    uint8_t facts[FACTS_END];
};

static struct page *page_at(struct capturing *capturing, uint64_t address)
{
    if (!map_get(&capturing->index, address)) {
        struct page page = {address};
        if (address < FACTS_END)
            memcpy(page.bytes, capturing->facts + address, MEMORY_PAGE);
        else if (!memory_read(&capturing->process.memory, address, page.bytes, MEMORY_PAGE))
            return NULL;
        VECTOR_PUSH(&capturing->pages, page);
        map_set(&capturing->index, address, (uint32_t)capturing->pages.count);
    }
    return &capturing->pages.items[map_get(&capturing->index, address) - 1];
}

static int gather(void *context, struct memory_range *ranges, size_t count)
{
    struct capturing *capturing = context;
    for (struct memory_range *range = ranges; range < ranges + count; range++) {
        uint8_t use = range->length <= FIELD_READ ? AS_FIELD : IN_BULK;
        size_t wanted =
            capturing->cuts_tables && range->length > TABLE_READ ? GRAIN : range->length;
        for (range->copied = 0; range->copied < wanted;) {
            size_t offset = (range->address + range->copied) % MEMORY_PAGE;
            size_t length = MIN(MEMORY_PAGE - offset, wanted - range->copied);
            struct page *page = page_at(capturing, range->address + range->copied - offset);
            if (!page)
                break;
            memcpy((uint8_t *)range->destination + range->copied, page->bytes + offset, length);
            for (size_t grain = offset / GRAIN; grain * GRAIN < offset + length; grain++)
                page->uses[grain] = MAX(page->uses[grain], use);
            range->copied += length;
        }
    }
    return 0;
}

static void learn_facts(struct capturing *capturing, pid_t tid)
{
    const struct process *process = &capturing->process;
    uint8_t *facts = capturing->facts;
    struct registers registers = {0};
    REQUIRE(ptrace(PTRACE_SEIZE, tid, 0, 0) == 0 && ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0);
    REQUIRE(waitpid(tid, NULL, __WALL) == tid && ptrace_registers_take(tid, true, &registers));
    memcpy(facts + FACT_THREAD, &tid, sizeof tid);
    memcpy(facts + FACT_REGISTERS, &registers, sizeof registers);

    SCOPED(buffer_deinit) struct buffer maps = {0};
    REQUIRE(process_load(process, "maps", MIB, &maps));
    SCOPED(buffer_deinit) struct buffer wanted = {0};
    for (char *rest = maps.data, *line; (line = strsep(&rest, "\n"));)
        if (strstr(line, "xp ") || (strchr(line, '/') && strstr(line, "p 00000000 ")))
            buffer_format(&wanted, "%s\n", line);
    snprintf((char *)facts + FACT_MAPS, FACTS_END - FACT_MAPS, "%s", buffer_string(&wanted));

    SCOPED(mappings_deinit) mapping_list mappings = {0};
    mappings_parse(wanted.data, &mappings);
    struct error error;
    struct python_runtime python;
    if (python_runtime_find(&python, &process->memory, &mappings, "", &error) == PYTHON_FOUND)
        memcpy(facts + FACT_PYTHON, (uint64_t[]){python.address, (uint64_t)python.layout.minor},
               2 * sizeof(uint64_t));
    struct jvm_runtime jvm;
    if (jvm_runtime_find(&jvm, &process->memory, &mappings, &error) == JVM_FOUND)
        memcpy(facts + FACT_JVM, &jvm, sizeof jvm);
}

static void write_page(const struct page *page, FILE *stream)
{
    bool is_written = false;
    for (size_t start = 0, end = 0; start < GRAINS; start = end) {
        uint8_t use = page->uses[start];
        while (end < GRAINS && page->uses[end] == use && end - start < chunk_grains[use])
            end++;
        const uint8_t *bytes = page->bytes + start * GRAIN;
        uint64_t address = page->address + start * GRAIN;
        uint32_t length = (uint32_t)(end - start) * GRAIN;
        while (use == IN_BULK && length > (is_written ? 0 : GRAIN) && !bytes[length - 1])
            length--;
        length = roundup(length, GRAIN);
        if (use == UNUSED || !length)
            continue;
        fwrite(&address, sizeof address, 1, stream);
        fwrite(&length, sizeof length, 1, stream);
        fwrite(bytes, 1, length, stream);
        is_written = true;
    }
}

static int compare_pages(const void *left, const void *right)
{
    uint64_t one = ((const struct page *)left)->address;
    uint64_t other = ((const struct page *)right)->address;
    return (one > other) - (one < other);
}

void capture_image(const struct fuzz_target *target, pid_t pid, pid_t tid, const char *path)
{
    SCOPED_FREE struct capturing *capturing = heap_allocate(1, sizeof *capturing);
    struct error error;
    if (!process_init(&capturing->process, pid, &error) ||
        !process_open_memory(&capturing->process, &error))
        broken_promise(error.message);
    learn_facts(capturing, tid);
    capturing->cuts_tables = target->walk != fuzz_search;
    target->walk(&(struct memory){capturing, gather});
    ptrace(PTRACE_DETACH, tid, 0, 0);

    FILE *stream = fopen(path, "we");
    REQUIRE(stream && capturing->pages.count);
    qsort(capturing->pages.items, capturing->pages.count, sizeof(struct page), compare_pages);
    VECTOR_EACH (page, &capturing->pages)
        write_page(page, stream);
    REQUIRE(fclose(stream) == 0);
    VECTOR_DEINIT(&capturing->pages);
    map_deinit(&capturing->index);
    process_deinit(&capturing->process);
}

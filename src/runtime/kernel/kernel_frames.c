#include "runtime/kernel/kernel_frames.h"

#include <pthread.h>

#include "base/buffer.h"
#include "base/heap.h"
#include "base/text.h"

#define KERNEL_MODULE "[kernel]"

enum {
    /* The list has no sizes. Code that is loaded later can lie behind a module's last symbol. */
    LAST_SYMBOL_REACH = 4096,
    LISTED_DEPTH_LIMIT = 128,
};

struct symbol {
    uint64_t address;
    uint32_t name, module; /* In `texts`. No name marks the end of some code. */
};

struct kernel_frames {
    struct tables *tables;
    pthread_t loader;
    bool is_loading, is_loaded;
    VECTOR(struct symbol) symbols; /* By address. */
    struct buffer texts;
    struct map named;
};

static uint32_t add_text(struct kernel_frames *frames, const char *text)
{
    uint32_t start = (uint32_t)frames->texts.length;
    buffer_add(&frames->texts, text, strlen(text) + 1);
    return start;
}

/* Of several names for an address, the one that people know. */
static bool is_plainer(const char *name, const char *other)
{
    bool is_bound =
        strstr(name, "text_start") || strstr(name, "text_end") || text_starts_with(name, "__ia32_");
    bool other_is_bound = strstr(other, "text_start") || strstr(other, "text_end") ||
                          text_starts_with(other, "__ia32_");
    return is_bound != other_is_bound ? other_is_bound : strspn(name, "_") < strspn(other, "_");
}

/* "ffffffff81000000 t name\t[module]" */
static void take_line(struct kernel_frames *frames, char *line)
{
    uint64_t address = strtoull(line, &line, 16);
    if (!address || strlen(line) < 4 || !strchr("tTwW", line[1]))
        return;
    line += 3;
    const char *name = strsep(&line, "\t\n");
    const char *module = line && *line == '[' ? strsep(&line, "\n") : KERNEL_MODULE;
    if (text_starts_with(name, "__pfx_"))
        return;
    if (strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0)
        name = "";

    struct symbol last = frames->symbols.count ? frames->symbols.items[frames->symbols.count - 1]
                                               : (struct symbol){0};
    if (last.address == address && !is_plainer(name, frames->texts.data + last.name))
        return;
    frames->symbols.count -= last.address == address;
    if (!last.address || strcmp(module, frames->texts.data + last.module) != 0)
        last.module = add_text(frames, module);
    VECTOR_PUSH(&frames->symbols, (struct symbol){address, add_text(frames, name), last.module});
}

static int compare_symbols(const void *left, const void *right)
{
    uint64_t one = ((const struct symbol *)left)->address;
    uint64_t other = ((const struct symbol *)right)->address;
    return (one > other) - (one < other);
}

static void *load(void *argument)
{
    struct kernel_frames *frames = argument;
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return NULL;
    for (char line[KIB]; fgets(line, sizeof line, file);)
        take_line(frames, line);
    fclose(file);
    struct symbol *symbols = frames->symbols.items;
    for (size_t i = 1; i < frames->symbols.count; i++) {
        if (symbols[i].address < symbols[i - 1].address) {
            qsort(symbols, frames->symbols.count, sizeof *symbols, compare_symbols);
            break;
        }
    }
    return NULL;
}

struct kernel_frames *kernel_frames_create(struct tables *tables)
{
    struct kernel_frames *frames = heap_allocate(1, sizeof *frames);
    frames->tables = tables;
    frames->is_loading = pthread_create(&frames->loader, NULL, load, frames) == 0;
    return frames;
}

void kernel_frames_destroy(struct kernel_frames *frames)
{
    if (!frames)
        return;
    if (frames->is_loading)
        pthread_join(frames->loader, NULL);
    VECTOR_DEINIT(&frames->symbols);
    buffer_deinit(&frames->texts);
    map_deinit(&frames->named);
    free(frames);
}

void kernel_frames_forget_names(struct kernel_frames *frames)
{
    map_clear(&frames->named);
}

static const struct symbol *find_symbol(struct kernel_frames *frames, uint64_t address)
{
    if (frames->is_loading)
        pthread_join(frames->loader, NULL);
    else if (!frames->is_loaded)
        load(frames);
    frames->is_loading = false;
    frames->is_loaded = true;

    size_t low = 0;
    for (size_t high = frames->symbols.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (frames->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *symbol = low ? &frames->symbols.items[low - 1] : NULL;
    if (!symbol || !frames->texts.data[symbol->name])
        return NULL;
    bool is_last = low == frames->symbols.count || symbol[1].module != symbol->module;
    return is_last && address - symbol->address > LAST_SYMBOL_REACH ? NULL : symbol;
}

static frame_id add_frame(struct tables *tables, const char *name, size_t length,
                          const char *module)
{
    return tables_add_frame(tables, (struct frame){.name = tables_add_bytes(tables, name, length),
                                                   .module = tables_add_string(tables, module),
                                                   .kind = FRAME_KERNEL});
}

stack_id kernel_frames_add(struct kernel_frames *frames, stack_id node, const uint64_t *addresses,
                           size_t count)
{
    struct tables *tables = frames->tables;
    for (size_t i = count; i-- > 0;) {
        /* A caller's is that of the instruction after its call, which may be another function's. */
        uint64_t address = addresses[i] - (i > 0);
        frame_id frame = map_get(&frames->named, address);
        if (!frame) {
            const struct symbol *symbol = find_symbol(frames, address);
            const char *name = symbol ? frames->texts.data + symbol->name : KERNEL_UNNAMED;
            frame = add_frame(tables, name, strlen(name),
                              symbol ? frames->texts.data + symbol->module : KERNEL_MODULE);
            map_set(&frames->named, address, frame);
        }
        bool repeats_unnamed =
            tables->stacks.items[node].frame == frame &&
            strcmp(tables_string(tables, tables->frames.items[frame].name), KERNEL_UNNAMED) == 0;
        if (!repeats_unnamed)
            node = tables_add_stack(tables, node, frame);
    }
    return node;
}

bool kernel_frames_are_hidden(const struct kernel_frames *frames)
{
    return frames->is_loaded && !frames->symbols.count;
}

/* "[<0>] name+0x1c/0x40 [module]", leaf first. */
stack_id kernel_frames_add_listed(struct tables *tables, stack_id node, const char *text)
{
    frame_id found[LISTED_DEPTH_LIMIT];
    size_t count = 0;
    for (const char *name; count < LISTED_DEPTH_LIMIT && (name = strstr(text, ">] "));) {
        name += strlen(">] ");
        text = strchrnul(name, '\n');
        const char *bracket = memchr(name, '[', (size_t)(text - name));
        char module[64] = KERNEL_MODULE;
        if (bracket)
            snprintf(module, sizeof module, "%.*s", (int)(text - bracket), bracket);
        found[count++] = add_frame(tables, name, strcspn(name, "+\n"), module);
    }
    while (count)
        node = tables_add_stack(tables, node, found[--count]);
    return node;
}

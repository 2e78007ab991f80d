#include "runtime/kernel/symbol_list.h"

#include <pthread.h>
#include <stdatomic.h>

#include "base/heap.h"
#include "base/text.h"
#include "base/vector.h"

enum {
    /* The list has no sizes. Code that is loaded later can lie behind a module's last symbol. */
    LAST_SYMBOL_REACH = 4096,
};

struct symbol {
    uint64_t address;
    uint32_t name, module; /* In `texts`. No name marks the end of some code. */
};

struct symbol_list {
    atomic_bool is_cancelled;
    pthread_t loader;
    bool is_loading, is_loaded;
    VECTOR(struct symbol) symbols; /* By address. */
    struct buffer texts;
};

static uint32_t add_text(struct symbol_list *list, const char *text)
{
    uint32_t start = (uint32_t)list->texts.length;
    buffer_add(&list->texts, text, strlen(text) + 1);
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
static void take_line(struct symbol_list *list, char *line)
{
    uint64_t address = strtoull(line, &line, 16);
    if (!address || strlen(line) < 4 || !strchr("tTwW", line[1]))
        return;
    line += 3;
    const char *name = strsep(&line, "\t\n");
    const char *module = line && *line == '[' ? strsep(&line, "\n") : "";
    if (text_starts_with(name, "__pfx_"))
        return;
    if (strcmp(name, "_etext") == 0 || strcmp(name, "_einittext") == 0)
        name = "";

    struct symbol last =
        list->symbols.count ? list->symbols.items[list->symbols.count - 1] : (struct symbol){0};
    if (last.address == address && !is_plainer(name, list->texts.data + last.name))
        return;
    list->symbols.count -= last.address == address;
    if (!last.address || strcmp(module, list->texts.data + last.module) != 0)
        last.module = add_text(list, module);
    VECTOR_PUSH(&list->symbols, (struct symbol){address, add_text(list, name), last.module});
}

static int compare_symbols(const void *left, const void *right)
{
    uint64_t one = ((const struct symbol *)left)->address;
    uint64_t other = ((const struct symbol *)right)->address;
    return (one > other) - (one < other);
}

static void *load(void *argument)
{
    struct symbol_list *list = argument;
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return NULL;
    for (char line[KIB]; !atomic_load(&list->is_cancelled) && fgets(line, sizeof line, file);)
        take_line(list, line);
    fclose(file);
    struct symbol *symbols = list->symbols.items;
    for (size_t i = 1; i < list->symbols.count; i++) {
        if (symbols[i].address < symbols[i - 1].address) {
            qsort(symbols, list->symbols.count, sizeof *symbols, compare_symbols);
            break;
        }
    }
    return NULL;
}

struct symbol_list *symbol_list_create(void)
{
    struct symbol_list *list = heap_allocate(1, sizeof *list);
    list->is_loading = pthread_create(&list->loader, NULL, load, list) == 0;
    return list;
}

void symbol_list_destroy(struct symbol_list *list)
{
    if (!list)
        return;
    atomic_store(&list->is_cancelled, true);
    if (list->is_loading)
        pthread_join(list->loader, NULL);
    VECTOR_DEINIT(&list->symbols);
    buffer_deinit(&list->texts);
    free(list);
}

static const struct symbol *find_symbol(struct symbol_list *list, uint64_t address)
{
    if (list->is_loading)
        pthread_join(list->loader, NULL);
    else if (!list->is_loaded)
        load(list);
    list->is_loading = false;
    list->is_loaded = true;

    size_t low = 0;
    for (size_t high = list->symbols.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (list->symbols.items[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    const struct symbol *symbol = low ? &list->symbols.items[low - 1] : NULL;
    if (!symbol || !list->texts.data[symbol->name])
        return NULL;
    bool is_last = low == list->symbols.count || symbol[1].module != symbol->module;
    return is_last && address - symbol->address > LAST_SYMBOL_REACH ? NULL : symbol;
}

bool symbol_list_name(void *list, uint64_t address, struct buffer *text)
{
    const struct symbol *symbol = find_symbol(list, address);
    const char *texts = ((const struct symbol_list *)list)->texts.data;
    if (symbol)
        buffer_format(text, "%s+ %s", texts + symbol->name, texts + symbol->module);
    return symbol;
}

bool symbol_list_is_hidden(const struct symbol_list *list)
{
    return list->is_loaded && !list->symbols.count;
}

/*
 * Acquiring a module only finds and maps its files, for which the process is needed. Indexing and
 * unpacking wait for the first lookup. Whatever touches a mapped file runs under the fault guard,
 * and a fault costs the source that was being read: the symbol tables, or DWARF.
 *
 * A question that would take long is put by an errand, only so that what it needs gets read. Until
 * that is over, the one source of the one file belongs to the errand's thread.
 */
#include "runtime/native/symbols.h"

#include "base/clock.h"
#include "base/heap.h"
#include "base/scope.h"
#include "base/text.h"
#include "runtime/native/cython.h"
#include "runtime/native/debug_info.h"
#include "runtime/native/demangling.h"
#include "runtime/native/errand.h"
#include "runtime/native/fault_guard.h"
#include "runtime/native/module_files.h"
#include "runtime/native/plt.h"
#include "runtime/native/symbol_table.h"
#include "runtime/native/unpacking.h"
#include "target/root_files.h"

/* For all that is unpacked or copied. Lines must leave room for names, which matter more. */
#define COPY_BUDGET (36 * MIB)
#define KEPT_FOR_NAMES (8 * MIB)
#define WORKING_BUDGET (10 * MIB) /* For the units that are open, in all files. */

/* Each of these takes about two milliseconds. */
#define QUICK_SYMBOLS (64 * KIB)
#define QUICK_DWARF (256 * KIB)
#define QUICK_PACKED (32 * KIB)

enum {
    IDLE_LIMIT = 16, /* Files kept for the next of a series of short processes. */
    GENERATED_FILE_LIMIT = 16,
    CYTHON_SYMBOL_LIMIT = 1 << 18,
    ADDRESS_BITS = 36, /* In a key. */
};

/* In the order of searching. */
enum source {
    TABLE_OWN,
    TABLE_DEBUG,
    TABLE_DYNAMIC,
    TABLE_MINI,
    TABLE_COUNT,
    SOURCE_DWARF = TABLE_COUNT,
    SOURCE_COUNT
};

struct generated_file {
    char *path;
    struct cython_lines lines;
};

struct symbol_file {
    struct symbol_store *store;
    size_t users;
    uint64_t first_key;
    struct native_module module; /* Without its image. */
    pid_t pid;                   /* The latest user, in whose root sources are looked for. */
    uint64_t start_time;
    atomic_size_t copied; /* Its share of the budget. */

    struct elf_file own, debug, shared_debug, mini;
    struct symbol_table tables[TABLE_COUNT];
    bool is_lost[SOURCE_COUNT], has_tried_mini;
    size_t mini_length, dwarf_length; /* In the file. */
    struct debug_info *dwarf;
    VECTOR(struct generated_file) generated;
};

struct answer {
    struct debug_place found[SYMBOL_PLACE_LIMIT];
    struct buffer names[SYMBOL_PLACE_LIMIT], symbol;
};

struct question {
    struct symbol_file *file;
    uint64_t address;
    struct answer *answer;
    enum source source;
    bool is_stub;
    size_t count; /* Of places from DWARF. */
};

struct symbol_store {
    VECTOR(struct symbol_file *) files;
    uint64_t files_made;
    bool skips_dwarf;
    atomic_size_t copied;
    struct answer latest;

    uint64_t patience; /* 0 for no limit. */
    struct errand errand;
    struct question errand_question;
    struct answer errand_answer;
};

static size_t budget_left(const struct symbol_file *file)
{
    size_t copied = file->store->copied;
    return COPY_BUDGET - MIN(copied, COPY_BUDGET);
}

static void spend(struct symbol_file *file, size_t size)
{
    file->copied += size;
    file->store->copied += size;
}

static void unload(struct symbol_file *file)
{
    debug_info_destroy(file->dwarf);
    file->dwarf = NULL;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        symbol_table_deinit(&file->tables[i]);
    elf_file_deinit(&file->own);
    elf_file_deinit(&file->debug);
    elf_file_deinit(&file->shared_debug);
    elf_file_deinit(&file->mini);
    file->store->copied -= file->copied;
    file->copied = 0;
}

static void destroy_file(struct symbol_file *file)
{
    if (file->store->errand_question.file == file)
        errand_finish(&file->store->errand, NO_DEADLINE);
    unload(file);
    VECTOR_EACH (generated, &file->generated) {
        free(generated->path);
        cython_lines_deinit(&generated->lines);
    }
    VECTOR_DEINIT(&file->generated);
    free(file->module.path);
    free(file);
}

struct symbol_store *symbol_store_create(void)
{
    return heap_allocate(1, sizeof(struct symbol_store));
}

void symbol_store_skip_dwarf(struct symbol_store *store)
{
    store->skips_dwarf = true;
}

void symbol_store_limit_patience(struct symbol_store *store, uint64_t nanoseconds)
{
    store->patience = nanoseconds;
}

static void answer_deinit(struct answer *answer)
{
    for (size_t i = 0; i < SYMBOL_PLACE_LIMIT; i++) {
        buffer_deinit(&answer->found[i].file);
        buffer_deinit(&answer->names[i]);
    }
    buffer_deinit(&answer->symbol);
}

void symbol_store_destroy(struct symbol_store *store)
{
    if (!store)
        return;
    VECTOR_EACH (file, &store->files)
        destroy_file(*file);
    VECTOR_DEINIT(&store->files);
    answer_deinit(&store->latest);
    answer_deinit(&store->errand_answer);
    free(store);
}

static bool has_dwarf(const struct elf_file *file)
{
    return elf_file_named_contents(file, ".debug_info").length;
}

static const struct elf_file *dwarf_holder(const struct symbol_file *file)
{
    return file->debug.data ? &file->debug : &file->own;
}

struct opening {
    struct symbol_file *file;
    struct module_search search;
};

static void open_files(void *context)
{
    const struct opening *opening = context;
    struct symbol_file *file = opening->file;
    module_find_file(&opening->search, &file->own);
    if (!has_dwarf(&file->own))
        module_find_debug_file(&opening->search, &file->own, &file->debug);
    module_find_shared_debug_file(&opening->search, dwarf_holder(file), &file->shared_debug);
    symbol_table_init(&file->tables[TABLE_OWN], &file->own, SHT_SYMTAB);
    symbol_table_init(&file->tables[TABLE_DEBUG], &file->debug, SHT_SYMTAB);
    symbol_table_init(&file->tables[TABLE_DYNAMIC], &file->own, SHT_DYNSYM);
    file->mini_length = elf_file_named_contents(&file->own, ".gnu_debugdata").length;
    if (!file->store->skips_dwarf)
        file->dwarf_length = elf_file_named_contents(dwarf_holder(file), ".debug_info").length;
}

static struct symbol_file *create_file(struct symbol_store *store, const struct process *process,
                                       const struct native_module *module)
{
    struct symbol_file *file = heap_allocate(1, sizeof *file);
    *file = (struct symbol_file){
        .store = store, .first_key = ++store->files_made << ADDRESS_BITS, .module = *module};
    file->module.path = heap_copy_string(module->path);
    file->module.image = (struct loaded_image){0};
    if (!fault_guard_run(open_files, &(struct opening){file, {process, module}}))
        unload(file);
    struct symbol_table *dynamic = &file->tables[TABLE_DYNAMIC];
    if (!dynamic->symbols.length)
        spend(file, symbol_table_copy(dynamic, &module->image, budget_left(file)));
    return file;
}

static bool is_same_module(const struct native_module *one, const struct native_module *other)
{
    return one->device == other->device && one->inode == other->inode &&
           one->build_id_length == other->build_id_length &&
           memcmp(one->build_id, other->build_id, one->build_id_length) == 0 &&
           strcmp(one->path, other->path) == 0;
}

struct symbol_file *symbol_file_acquire(struct symbol_store *store, const struct process *process,
                                        const struct native_module *module)
{
    struct symbol_file *file = NULL;
    /* One that was opened through a process which had just ended has nothing to share. */
    VECTOR_EACH (known, &store->files)
        if (is_same_module(&(*known)->module, module) &&
            ((*known)->own.data || (*known)->tables[TABLE_DYNAMIC].symbols.length))
            file = *known;
    if (!file) {
        file = create_file(store, process, module);
        VECTOR_PUSH(&store->files, file);
    }
    file->users++;
    file->pid = process->pid;
    file->start_time = proc_read_start_time(process->directory);
    return file;
}

void symbol_file_release(struct symbol_file *file)
{
    if (!file || --file->users)
        return;
    /* Without a build id a file could be rewritten unnoticed, and one not found may be yet. */
    struct symbol_store *store = file->store;
    size_t idle = 0, kept = 0;
    for (size_t i = 0; i < store->files.count; i++) {
        struct symbol_file *each = store->files.items[i];
        if (each->users || (each->own.data && each->module.build_id_length && ++idle <= IDLE_LIMIT))
            store->files.items[kept++] = each;
        else
            destroy_file(each);
    }
    store->files.count = kept;
}

uint64_t symbol_file_key(const struct symbol_file *file, uint64_t address)
{
    return file->first_key + address;
}

/* A file that is copied over keeps its inode, and our mapping then shows the new contents. */
static bool is_rewritten(const struct symbol_file *file, const struct elf_file *elf)
{
    return elf->build_id.length && file->module.build_id_length &&
           !elf_file_has_build_id(elf, file->module.build_id, file->module.build_id_length);
}

static void load_mini_debug_info(struct symbol_file *file)
{
    file->has_tried_mini = true;
    if (unpack_mini_debug_info(&file->own, budget_left(file), &file->mini) &&
        symbol_table_init(&file->tables[TABLE_MINI], &file->mini, SHT_SYMTAB))
        spend(file, file->mini.length);
    else
        elf_file_deinit(&file->mini);
}

static void name_cython_generator(const struct symbol_table *table, struct buffer *name)
{
    SCOPED_FREE char *start = cython_generator_wrapper(buffer_string(name));
    for (size_t i = 0; start && i < MIN(symbol_table_count(table), CYTHON_SYMBOL_LIMIT); i++) {
        const char *symbol = symbol_table_name(table, i);
        if (symbol && cython_is_wrapper(symbol, start)) {
            demangle(symbol, name);
            return;
        }
    }
}

static void ask_table(void *context)
{
    struct question *question = context;
    struct symbol_file *file = question->file;
    struct symbol_table *table = &file->tables[question->source];
    if (is_rewritten(file, question->source == TABLE_DEBUG ? &file->debug : &file->own))
        return;
    if (question->source == TABLE_MINI && !file->has_tried_mini)
        load_mini_debug_info(file);
    const char *symbol = symbol_table_find(table, question->address);
    if (!symbol && question->source == TABLE_DYNAMIC) {
        symbol = plt_target(&file->own, table, question->address);
        question->is_stub = symbol;
    }
    if (!symbol)
        return;
    demangle(symbol, &question->answer->symbol);
    name_cython_generator(table, &question->answer->symbol);
}

static void ask_dwarf(void *context)
{
    struct question *question = context;
    struct symbol_file *file = question->file;
    struct answer *answer = question->answer;
    if (is_rewritten(file, dwarf_holder(file)))
        return;
    if (!file->dwarf) {
        file->dwarf = debug_info_create();
        size_t left = budget_left(file);
        size_t limit = MAX(left, KEPT_FOR_NAMES) - KEPT_FOR_NAMES;
        spend(file, debug_info_load(file->dwarf, dwarf_holder(file), &file->shared_debug, limit));
    }
    size_t count =
        debug_info_lookup(file->dwarf, question->address, answer->found, SYMBOL_PLACE_LIMIT);
    for (size_t i = 0; i < count; i++)
        demangle(answer->found[i].symbol ? answer->found[i].symbol : "", &answer->names[i]);
    question->count = count;
}

static bool has_source(const struct symbol_file *file, enum source source)
{
    if (source == SOURCE_DWARF || source == TABLE_MINI)
        return source == TABLE_MINI ? file->mini_length : file->dwarf_length;
    return file->tables[source].symbols.length;
}

static void ask(void *context)
{
    struct question *question = context;
    struct symbol_file *file = question->file;
    bool is_dwarf = question->source == SOURCE_DWARF;
    if (file->is_lost[question->source] || !has_source(file, question->source) ||
        fault_guard_run(is_dwarf ? ask_dwarf : ask_table, question))
        return;
    file->is_lost[question->source] = true;
    if (is_dwarf) {
        debug_info_destroy(file->dwarf);
        file->dwarf = NULL;
    } else {
        buffer_truncate(&question->answer->symbol, 0);
    }
}

static bool is_slow(const struct question *question)
{
    const struct symbol_file *file = question->file;
    if (file->is_lost[question->source])
        return false;
    if (question->source == SOURCE_DWARF)
        return (file->dwarf ? debug_info_backlog(file->dwarf, question->address)
                            : file->dwarf_length) > QUICK_DWARF;
    if (question->source == TABLE_MINI && !file->has_tried_mini)
        return file->mini_length > QUICK_PACKED;
    const struct symbol_table *table = &file->tables[question->source];
    return !table->bucket_end && symbol_table_count(table) > QUICK_SYMBOLS;
}

static bool is_with_errand(const struct symbol_file *file, enum source source)
{
    const struct symbol_store *store = file->store;
    return store->errand.is_under_way && store->errand_question.file == file &&
           store->errand_question.source == source;
}

/* Fails if that cannot be done in time. */
static bool ask_in_time(struct question *question)
{
    struct symbol_store *store = question->file->store;
    bool is_free = errand_finish(&store->errand, 0);
    if (is_with_errand(question->file, question->source))
        return false;
    if (store->patience && is_slow(question)) {
        if (!is_free)
            return false;
        store->errand_question = *question;
        store->errand_question.answer = &store->errand_answer;
        if (errand_start(&store->errand, ask, &store->errand_question) &&
            !errand_finish(&store->errand, clock_now() + store->patience))
            return false;
    }
    ask(question);
    return true;
}

static void shrink_dwarf(void *dwarf)
{
    debug_info_shrink(dwarf);
}

/* The file in hand is spared, or it would be read again at once. Its own limits bound it. */
static void keep_to_working_budget(const struct symbol_file *in_hand)
{
    size_t total = in_hand->dwarf ? debug_info_working_size(in_hand->dwarf) : 0;
    VECTOR_EACH (file, &in_hand->store->files) {
        if (*file == in_hand || is_with_errand(*file, SOURCE_DWARF) || !(*file)->dwarf)
            continue;
        size_t size = debug_info_working_size((*file)->dwarf);
        if (total + size <= WORKING_BUDGET)
            total += size;
        else if (!fault_guard_run(shrink_dwarf, (*file)->dwarf))
            (*file)->is_lost[SOURCE_DWARF] = true;
    }
}

static int open_source(const struct symbol_file *file, const char *path)
{
    struct process process;
    struct error error;
    bool is_there = process_init(&process, file->pid, &error) &&
                    proc_read_start_time(process.directory) == file->start_time;
    int descriptor = is_there ? root_open_file(&process, path) : -1;
    process_deinit(&process);
    return descriptor;
}

static const struct cython_lines *lines_of(struct symbol_file *file, const char *path)
{
    VECTOR_EACH (generated, &file->generated)
        if (strcmp(generated->path, path) == 0)
            return &generated->lines;
    if (file->generated.count == GENERATED_FILE_LIMIT)
        return NULL;
    VECTOR_PUSH(&file->generated, (struct generated_file){heap_copy_string(path)});
    struct cython_lines *lines = &file->generated.items[file->generated.count - 1].lines;
    cython_lines_load(lines, open_source(file, path));
    return lines;
}

static void move_to_cython_source(struct symbol_file *file, struct symbol_place *place)
{
    const struct cython_lines *lines =
        place->file && place->line ? lines_of(file, place->file) : NULL;
    const char *source = lines ? cython_lines_find(lines, place->line, &place->line) : NULL;
    if (!source)
        return;
    place->file = source;
    const char *first = cython_lines_find(lines, place->first_line, &place->first_line);
    if (!first || strcmp(first, source) != 0)
        place->first_line = 0;
}

static size_t fill_places(struct symbol_file *file, size_t found_count, struct symbol_place *places)
{
    struct answer *answer = &file->store->latest;
    size_t count = 0;
    for (size_t i = 0; i < found_count; i++) {
        const struct debug_place *found = &answer->found[i];
        struct buffer *name = &answer->names[i];
        if (!name->length)
            continue;
        bool is_wrapper = strstr(name->data, "__pyx_pw_");
        bool is_cython = cython_restore_name(name, text_base_name(file->module.path));
        struct symbol_place place = {name->data, found->file.length ? found->file.data : NULL,
                                     found->line, found->first_line, i + 1 < found_count};
        if (is_cython)
            move_to_cython_source(file, &place);
        /* Cython's wrapper and the body that it calls are one function to their author. */
        if (is_wrapper && count && strcmp(places[count - 1].name, place.name) == 0)
            places[count - 1].inlined = place.inlined;
        else
            places[count++] = place;
    }
    return count;
}

size_t symbol_file_lookup(struct symbol_file *file, uint64_t address,
                          struct symbol_place places[static SYMBOL_PLACE_LIMIT], bool *is_final)
{
    struct answer *answer = &file->store->latest;
    struct question question = {file, address, answer};
    buffer_truncate(&answer->symbol, 0);
    *is_final = true;
    for (; question.source < TABLE_COUNT && !answer->symbol.length; question.source++)
        *is_final &= ask_in_time(&question);
    question.source = SOURCE_DWARF;
    if (question.is_stub && answer->symbol.length)
        buffer_add_string(&answer->symbol, "@plt");
    else if (file->dwarf_length && ask_in_time(&question))
        keep_to_working_budget(file);
    else
        *is_final &= !file->dwarf_length;

    if (!question.count) {
        struct debug_place *only = &answer->found[question.count++];
        buffer_truncate(&only->file, 0);
        only->line = only->first_line = 0;
        buffer_truncate(&answer->names[0], 0);
    }
    /* The symbol tables name the function, so that its name is the same with and without DWARF. */
    struct buffer *outermost = &answer->names[question.count - 1];
    if (answer->symbol.length) {
        buffer_truncate(outermost, 0);
        buffer_add_string(outermost, answer->symbol.data);
    }
    return outermost->length ? fill_places(file, question.count, places) : 0;
}

#include "runtime/python/codes.h"

#include "base/clock.h"
#include "base/heap.h"
#include "runtime/python/code_object.h"

#define LONGEST_WATCH (300 * MICROSECOND)

enum {
    CACHE_LIMIT = 1 << 20, /* Bytes, roughly. Past it the cache starts again. */
    /* It can start again only between stacks. Past this, the rest of one stays unnamed. */
    STACK_LIMIT = 48 << 20,
    ENTRY_OVERHEAD = 64,
    /* Long names count too, though the tables have them, and so does searching a long table. */
    LONG_NAMES = 512,
    LONG_TABLE = 32 << 10,
    SEARCH_DIVISOR = 8,
    BYTECODE_COPY_LIMIT = 1 << 16,
    /* An address, or the process, churns code if it has replaced this much without a pause. */
    CHURN_AT_ADDRESS = 2,
    CHURN_IN_PROCESS = 8,
    WATCHED_FRAMES = 3,
    WATCHED_STACKS = 16,
    CHURN_PAUSE = 64, /* Refreshes. */
};

struct churn {
    uint64_t last_round;
    uint32_t replacements;
};

struct entry {
    struct python_code code;
    bool readable;
    struct frame frame;     /* With no line. */
    uint32_t serial;        /* Tells it from what was here before. */
    uint64_t checked_round; /* The last refresh that met it. */
    uint64_t doubted_round; /* The last that could not be sure that the frame ran it. */
    struct churn churn;
    uint64_t generation;       /* The stack's code_generation when it was last found sound. */
    VECTOR(uint64_t) bytecode; /* Where each thread-local copy begins, or 0. */
};

struct python_codes {
    const struct python_runtime *runtime;
    struct tables *tables;
    struct python_files files;
    uint64_t code_type; /* The address of PyCode_Type, once met. */

    VECTOR(struct entry) entries;
    struct map by_address; /* To an index, plus 1. */
    struct map frames;     /* From a serial and an offset in the bytecode. */
    struct map short_files;
    uint32_t serials;
    uint64_t edition;
    size_t size;

    uint64_t round, watches;
    struct churn churn;
    VECTOR(uint32_t) unchecked, doubted;
};

struct python_codes *python_codes_create(const struct python_runtime *runtime,
                                         struct tables *tables, struct python_files files)
{
    struct python_codes *codes = heap_allocate(1, sizeof *codes);
    *codes = (struct python_codes){runtime, tables, files};
    return codes;
}

static void entry_deinit(struct entry *entry)
{
    python_code_deinit(&entry->code);
    VECTOR_DEINIT(&entry->bytecode);
}

void python_codes_clear(struct python_codes *codes)
{
    VECTOR_EACH (entry, &codes->entries)
        entry_deinit(entry);
    VECTOR_DEINIT(&codes->entries);
    map_deinit(&codes->by_address);
    map_deinit(&codes->frames);
    map_deinit(&codes->short_files);
    codes->size = codes->serials = 0;
    codes->edition++;
}

void python_codes_destroy(struct python_codes *codes)
{
    if (!codes)
        return;
    python_codes_clear(codes);
    VECTOR_DEINIT(&codes->unchecked);
    VECTOR_DEINIT(&codes->doubted);
    free(codes);
}

static string_id short_file(struct python_codes *codes, string_id file)
{
    string_id found = map_get(&codes->short_files, file);
    if (!found && file) {
        const char *path = tables_string(codes->tables, file);
        found = tables_add_string(codes->tables, python_short_file(path, codes->files));
        map_set(&codes->short_files, file, found);
    }
    return found;
}

static size_t excess(size_t size, size_t usual)
{
    return size - MIN(size, usual);
}

/* `runtime` may see a copy of the process. */
static void load_from(struct python_codes *codes, struct entry *entry,
                      const struct python_runtime *runtime)
{
    uint64_t address = entry->code.address;
    struct buffer name = {0};
    struct buffer file = {0};
    entry_deinit(entry);
    entry->serial = ++codes->serials;
    entry->readable =
        codes->size < STACK_LIMIT &&
        python_code_read(&entry->code, runtime, address, &codes->code_type, &name, &file);
    if (entry->readable) {
        entry->frame = (struct frame){.kind = FRAME_PYTHON, .first_line = entry->code.first_line};
        entry->frame.name = tables_add_bytes(codes->tables, name.data, name.length);
        entry->frame.file = tables_add_bytes(codes->tables, file.data, file.length);
        entry->frame.short_file = short_file(codes, entry->frame.file);
        entry->frame.flags = python_is_library(buffer_string(&file)) ? FRAME_LIBRARY : 0;
    }
    codes->size += sizeof *entry + ENTRY_OVERHEAD + entry->code.line_table.length;
    codes->size += excess(name.length + file.length, LONG_NAMES);
    buffer_deinit(&name);
    buffer_deinit(&file);
}

static void load(struct python_codes *codes, struct entry *entry)
{
    load_from(codes, entry, codes->runtime);
}

/* Addresses are even, so the two kinds of key never meet. */
static uint64_t key_of(const struct python_frame *frame)
{
    return frame->identity ? frame->identity : frame->code;
}

static struct entry *add_entry(struct python_codes *codes, const struct python_frame *frame)
{
    VECTOR_PUSH(&codes->entries, (struct entry){.code.address = frame->code});
    map_set(&codes->by_address, key_of(frame), (uint32_t)codes->entries.count);
    return &codes->entries.items[codes->entries.count - 1];
}

static struct entry *find(const struct python_codes *codes, uint64_t key)
{
    uint32_t place = map_get(&codes->by_address, key);
    return place ? &codes->entries.items[place - 1] : NULL;
}

static bool is_churning(const struct python_codes *codes, struct churn churn, uint32_t least)
{
    return churn.replacements >= least && codes->round - churn.last_round < CHURN_PAUSE;
}

static void count_replacement(const struct python_codes *codes, struct churn *churn)
{
    *churn =
        (struct churn){codes->round, is_churning(codes, *churn, 1) ? churn->replacements + 1 : 1};
}

static void doubt(struct python_codes *codes, struct entry *entry)
{
    entry->doubted_round = codes->round;
    VECTOR_PUSH(&codes->doubted, (uint32_t)(entry - codes->entries.items));
}

/* Takes up to PYTHON_CODE_CHECK_LIMIT of the entries, and returns how many. */
static size_t check_some(const struct python_codes *codes, const uint32_t *indexes, size_t count,
                         bool *same)
{
    const struct python_code *batch[PYTHON_CODE_CHECK_LIMIT];
    count = MIN(count, PYTHON_CODE_CHECK_LIMIT);
    for (size_t i = 0; i < count; i++)
        batch[i] = &codes->entries.items[indexes[i]].code;
    python_code_check(codes->runtime, batch, count, same);
    return count;
}

static void check_entries(struct python_codes *codes)
{
    for (size_t done = 0, count = 0; done < codes->unchecked.count; done += count) {
        const uint32_t *indexes = codes->unchecked.items + done;
        bool same[PYTHON_CODE_CHECK_LIMIT];
        count = check_some(codes, indexes, codes->unchecked.count - done, same);
        for (size_t i = 0; i < count; i++) {
            struct entry *entry = &codes->entries.items[indexes[i]];
            if (!same[i] || !entry->readable) {
                load(codes, entry);
                codes->edition++;
                entry->generation = 0;
                count_replacement(codes, &entry->churn);
                count_replacement(codes, &codes->churn);
                doubt(codes, entry);
            } else if (is_churning(codes, entry->churn, CHURN_AT_ADDRESS)) {
                /* Other code may have been here at the walk, and the like of this come back. */
                doubt(codes, entry);
            }
        }
    }
}

/*
 * At first there is no history to doubt code by. If we have read it too late, its like lives for
 * less than our delay; so watch the innermost for as long again.
 */
static void watch_leaf(struct python_codes *codes, const struct python_stack *stack)
{
    uint32_t indexes[WATCHED_FRAMES];
    size_t count = MIN(stack->count, WATCHED_FRAMES);
    for (size_t i = 0; i < count; i++)
        indexes[i] = map_get(&codes->by_address, stack->frames[i].code) - 1;
    uint64_t now = clock_now();
    uint64_t end = now + MIN(now - stack->running_since, LONGEST_WATCH);
    for (bool changed = false; !changed && now < end; now = clock_now()) {
        bool same[WATCHED_FRAMES];
        check_some(codes, indexes, count, same);
        for (size_t i = 0; i < count; i++) {
            struct entry *entry = &codes->entries.items[indexes[i]];
            if (same[i] || !entry->readable)
                continue;
            entry->churn = (struct churn){codes->round, CHURN_AT_ADDRESS};
            doubt(codes, entry);
            changed = true;
        }
    }
}

bool python_codes_refresh(struct python_codes *codes, const struct python_stack *stack)
{
    if (codes->size > CACHE_LIMIT + stack->count * KIB)
        python_codes_clear(codes);
    codes->round++;
    codes->unchecked.count = codes->doubted.count = 0;
    for (size_t i = 0; i < stack->count; i++) {
        uint64_t address = stack->frames[i].code;
        if (i && address == stack->frames[i - 1].code)
            continue;
        struct entry *entry = find(codes, address);
        if (!entry) {
            entry = add_entry(codes, &stack->frames[i]);
            load(codes, entry);
            if (is_churning(codes, codes->churn, CHURN_IN_PROCESS))
                doubt(codes, entry);
        } else if (entry->checked_round != codes->round) {
            if (!entry->generation || entry->generation != stack->code_generation ||
                !entry->readable)
                VECTOR_PUSH(&codes->unchecked, (uint32_t)(entry - codes->entries.items));
            entry->generation = stack->code_generation;
        }
        entry->checked_round = codes->round;
    }
    check_entries(codes);
    if (stack->running_since && stack->count && codes->watches < WATCHED_STACKS) {
        codes->watches++;
        watch_leaf(codes, stack);
    }
    return codes->doubted.count;
}

bool python_codes_adopt(struct python_codes *codes, const struct python_stack *stack,
                        const struct memory *copy)
{
    for (const struct python_frame *frame = stack->frames; frame < stack->frames + stack->count;
         frame++) {
        struct entry *entry = find(codes, key_of(frame));
        if (!frame->identity || (entry && entry->readable))
            continue;
        struct python_runtime copied = *codes->runtime;
        copied.memory = copy;
        uint64_t type = memory_pointer(copy, frame->code + (uint64_t)copied.layout.object_type);
        if (!type && !entry)
            return false;
        if (!type)
            continue;
        codes->code_type = codes->code_type ? codes->code_type : type;
        entry = entry ? entry : add_entry(codes, frame);
        load_from(codes, entry, &copied);
        /* A text on a page that the job has never touched is of code that is built in, and lasts.
         */
        uint64_t head_hash = entry->code.head_hash;
        if (!entry->readable)
            load(codes, entry);
        entry->readable &= entry->code.head_hash == head_hash;
    }
    return true;
}

void python_codes_adopt_stray(struct python_codes *codes, const struct python_frame *frame,
                              const struct memory *copy)
{
    struct python_runtime copied = *codes->runtime;
    copied.memory = copy;
    if (!codes->code_type || find(codes, key_of(frame)) ||
        memory_pointer(copy, frame->code + (uint64_t)copied.layout.object_type) != codes->code_type)
        return;
    struct entry entry = {.code.address = frame->code};
    load_from(codes, &entry, &copied);
    if (entry.readable)
        *add_entry(codes, frame) = entry;
    else
        entry_deinit(&entry);
}

bool python_codes_is_full(const struct python_codes *codes)
{
    return codes->size > CACHE_LIMIT;
}

uint64_t python_codes_edition(const struct python_codes *codes)
{
    return python_codes_is_full(codes) ? 0 : codes->edition + 1;
}

bool python_codes_doubted_remain(const struct python_codes *codes)
{
    bool same[PYTHON_CODE_CHECK_LIMIT];
    size_t count = check_some(codes, codes->doubted.items, codes->doubted.count, same);
    return count == codes->doubted.count && !memchr(same, false, count);
}

bool python_codes_is_doubted(const struct python_codes *codes, const struct python_frame *frame)
{
    const struct entry *entry = find(codes, frame->code);
    return entry && entry->doubted_round == codes->round;
}

/* Without the GIL, each thread runs and specialises a copy of the bytecode of its own. */
static uint64_t bytecode_copy(struct python_codes *codes, struct entry *entry,
                              const struct python_frame *frame)
{
    const struct python_runtime *runtime = codes->runtime;
    size_t index = frame->bytecode_index;
    if (index >= BYTECODE_COPY_LIMIT || codes->size >= STACK_LIMIT)
        return 0;
    codes->size += (MAX(index + 1, entry->bytecode.count) - entry->bytecode.count) * 8;
    VECTOR_EXTEND(&entry->bytecode, index + 1);
    uint64_t *start = &entry->bytecode.items[index];
    if (frame->instruction - *start >= entry->code.bytecode_size) {
        uint64_t copies =
            memory_pointer(runtime->memory, frame->code + runtime->layout.code_bytecode_copies);
        *start = memory_pointer(runtime->memory, copies + (index + 1) * sizeof(uint64_t));
    }
    return *start;
}

static int64_t instruction_offset(struct python_codes *codes, struct entry *entry,
                                  const struct python_frame *frame)
{
    const struct python_layout *layout = &codes->runtime->layout;
    if (layout->code_bytecode < 0)
        return (int64_t)frame->instruction;
    uint64_t offset = frame->instruction - (frame->code + (uint64_t)layout->code_bytecode);
    if (frame->bytecode_index && offset >= entry->code.bytecode_size)
        offset = frame->instruction - bytecode_copy(codes, entry, frame);
    return (int64_t)offset;
}

enum python_naming python_codes_name(struct python_codes *codes, const struct python_frame *frame,
                                     frame_id *named)
{
    /* Before its first instruction, a frame may point one instruction ahead of the bytecode. */
    const int64_t lowest_offset = -2;
    struct entry *entry = find(codes, key_of(frame));
    if (!entry || !entry->readable)
        return PYTHON_UNNAMED;
    int64_t offset = instruction_offset(codes, entry, frame);
    if (offset < lowest_offset || offset >= (int64_t)entry->code.bytecode_size)
        return PYTHON_UNNAMED;
    if (offset < entry->code.first_traceable && !(frame->flags & PYTHON_FRAME_GENERATOR))
        return PYTHON_HIDDEN;

    uint64_t key = map_key(entry->serial, (uint32_t)offset);
    *named = map_get(&codes->frames, key);
    if (!*named) {
        if (codes->size >= STACK_LIMIT)
            return PYTHON_UNNAMED;
        struct frame place = entry->frame;
        place.line = python_code_line(&entry->code, codes->runtime, offset);
        *named = tables_add_frame(codes->tables, place);
        map_set(&codes->frames, key, *named);
        codes->size +=
            ENTRY_OVERHEAD / 2 + excess(entry->code.line_table.length, LONG_TABLE) / SEARCH_DIVISOR;
    }
    return PYTHON_NAMED;
}

#include "runtime/native/rule_cache.h"

#include <xxhash.h>

#include "base/heap.h"
#include "base/map.h"
#include "runtime/native/code_rule.h"
#include "runtime/native/fault_guard.h"
#include "runtime/native/instruction.h"
#include "runtime/native/module_files.h"
#include "target/block_cache.h"

/* In a key. */
#define BY_STACK_POINTER ((uint64_t)1 << 63)
#define INTERRUPTED ((uint64_t)1 << 62)

enum {
    SET_BITS = 13,
    WAYS = 4,
    RULE_LIMIT = 2048, /* Few are distinct. Past it we begin again. */
    CACHED_PAGES = 256,
};

struct slot {
    uint64_t key;
    uint32_t rule; /* An index, plus 1; or 0 for none. */
    enum {
        CALL_UNASKED,
        CALL_BEFORE,
        NO_CALL_BEFORE,
    } call;
};

struct rule_cache {
    struct address_space *space;
    struct block_cache pages; /* Of tables and code, which do not change while a module is there. */
    uint32_t newest_serial;   /* A newer module may lie where those pages were read. */
    struct block_cache generated;
    struct buffer scratch;
    struct code_search *search;

    VECTOR(struct unwind_rule) rules;
    struct map rule_index; /* By hash. */
    VECTOR(struct slot *) unchecked;
    unsigned turn;
    struct slot sets[1 << SET_BITS][WAYS]; /* Resident only as far as it is used. */
};

struct rule_cache *rule_cache_create(void)
{
    struct rule_cache *cache = heap_allocate(1, sizeof *cache);
    block_cache_init(&cache->pages, MEMORY_PAGE, CACHED_PAGES);
    block_cache_init(&cache->generated, MEMORY_PAGE, 1);
    cache->search = code_search_create();
    return cache;
}

void rule_cache_destroy(struct rule_cache *cache)
{
    if (!cache)
        return;
    block_cache_deinit(&cache->pages);
    block_cache_deinit(&cache->generated);
    buffer_deinit(&cache->scratch);
    code_search_destroy(cache->search);
    VECTOR_DEINIT(&cache->rules);
    map_deinit(&cache->rule_index);
    VECTOR_DEINIT(&cache->unchecked);
    free(cache);
}

static const struct memory *memory_for(struct rule_cache *cache, const struct code_module *module)
{
    const struct memory *memory = &cache->space->process->memory;
    if (!module) {
        block_cache_reset(&cache->generated, memory);
        return &cache->generated.memory;
    }
    if (cache->pages.source != memory || module->serial > cache->newest_serial)
        block_cache_reset(&cache->pages, memory);
    cache->newest_serial = MAX(cache->newest_serial, module->serial);
    return &cache->pages.memory;
}

struct section_search {
    struct module_search search;
    struct elf_file file;
    Elf64_Shdr section;
};

static void find_table_section(void *context)
{
    struct section_search *it = context;
    if (!module_find_file(&it->search, &it->file) ||
        !elf_file_find(&it->file, ".eh_frame", &it->section))
        it->section = (Elf64_Shdr){0};
}

/* Without an index, only the file tells where the table is. */
static void seek_table(struct rule_cache *cache, struct code_module *module)
{
    const struct loaded_image *image = &module->module.image;
    module->has_sought_table = true;
    module->unwind_table.index = image->unwind_index;
    struct section_search found = {{cache->space->process, &module->module}};
    if (!image->unwind_index && fault_guard_run(find_table_section, &found))
        eh_frame_make_index(&module->unwind_table, memory_for(cache, module),
                            image->bias + found.section.sh_addr, found.section.sh_size);
    elf_file_deinit(&found.file);
}

static bool look_in_table(struct rule_cache *cache, struct code_module *module, uint64_t address,
                          struct unwind_rule *rule, struct function_extent *function)
{
    if (module && !module->has_sought_table)
        seek_table(cache, module);
    return module && eh_frame_find_rule(memory_for(cache, module), &module->unwind_table, address,
                                        &cache->scratch, rule, function);
}

static bool build_rule(struct rule_cache *cache, struct code_module *module,
                       struct rule_request request, struct unwind_rule *rule)
{
    struct code_place place = {memory_for(cache, module), request.pc, !request.is_interrupted};
    struct function_extent function;
    /* Where arm64's vDSO has a table, its rule for a signal passes over one function. */
    bool is_vdso = module && strcmp(module->module.path, "[vdso]") == 0;
    if ((is_vdso && instruction_ends_signal(place.code, place.pc)) ||
        !look_in_table(cache, module, place.pc - place.follows_call, rule, &function))
        return !request.by_stack_pointer && code_rule_infer(cache->search, place, rule);
    return !request.by_stack_pointer || code_rule_rebase(cache->search, place, function, rule);
}

static uint32_t intern(struct rule_cache *cache, const struct unwind_rule *rule)
{
    uint64_t hash =
        XXH3_64bits(rule, offsetof(struct unwind_rule, expressions) + rule->expression_length);
    uint32_t number = map_get(&cache->rule_index, hash);
    if (number)
        return number;
    if (cache->rules.count == RULE_LIMIT) {
        cache->rules.count = 0;
        map_clear(&cache->rule_index);
        memset(cache->sets, 0, sizeof cache->sets);
    }
    VECTOR_PUSH(&cache->rules, *rule);
    map_set(&cache->rule_index, hash, (uint32_t)cache->rules.count);
    return (uint32_t)cache->rules.count;
}

static void await_check(struct rule_cache *cache, const struct code_region *region,
                        struct slot *slot)
{
    VECTOR_PUSH(&cache->unchecked, slot);
    if (region->module)
        region->module->has_been_read = true;
}

static struct slot *find_slot(struct rule_cache *cache, const struct code_region *region,
                              struct rule_request request)
{
    uint64_t key = code_region_key(region, request.pc) ^
                   (request.is_interrupted ? INTERRUPTED : 0) ^
                   (request.by_stack_pointer ? BY_STACK_POINTER : 0);
    struct slot *set = cache->sets[key * 0x9e3779b97f4a7c15U >> (64 - SET_BITS)];
    for (size_t way = 0; way < WAYS; way++)
        if (set[way].key == key)
            return &set[way];

    struct unwind_rule rule;
    uint32_t number = build_rule(cache, region->module, request, &rule) ? intern(cache, &rule) : 0;
    size_t way = 0;
    while (way < WAYS && set[way].key)
        way++;
    struct slot *slot = &set[way < WAYS ? way : cache->turn++ % WAYS];
    *slot = (struct slot){key, number};
    await_check(cache, region, slot);
    return slot;
}

static const struct unwind_rule *find_rule(void *context, struct rule_request request)
{
    struct rule_cache *cache = context;
    const struct code_region *region =
        address_space_find(cache->space, request.pc - !request.is_interrupted);
    uint32_t number = region ? find_slot(cache, region, request)->rule : 0;
    return number ? &cache->rules.items[number - 1] : NULL;
}

static bool can_return_to(void *context, uint64_t pc, bool is_guess)
{
    struct rule_cache *cache = context;
    /* Most words on a stack are no code, and are no reason to read the mappings again. */
    if (is_guess && !address_space_has(cache->space, pc - 1))
        return false;
    const struct code_region *region = address_space_find(cache->space, pc - 1);
    if (!region)
        return false;
    if (is_guess)
        return instruction_call_before(memory_for(cache, region->module), pc).flow == FLOW_CALL;
    struct slot *slot = find_slot(cache, region, (struct rule_request){pc});
    if (slot->call == CALL_UNASKED) {
        const struct memory *code = memory_for(cache, region->module);
        bool is_there = instruction_call_before(code, pc).flow == FLOW_CALL ||
                        instruction_ends_signal(code, pc);
        slot->call = is_there ? CALL_BEFORE : NO_CALL_BEFORE;
        await_check(cache, region, slot);
    }
    return slot->call == CALL_BEFORE;
}

struct rule_source rule_cache_open(struct rule_cache *cache, struct address_space *space)
{
    cache->space = space;
    return (struct rule_source){cache, find_rule, can_return_to};
}

bool rule_cache_close(struct rule_cache *cache, uint64_t moment)
{
    enum space_check found = address_space_check(cache->space, cache->unchecked.count, moment);
    if (found != SPACE_UNCHANGED)
        VECTOR_EACH (slot, &cache->unchecked)
            **slot = (struct slot){0};
    cache->unchecked.count = 0;
    return found != SPACE_CHANGED;
}

uint64_t rule_cache_function(struct rule_cache *cache, struct address_space *space,
                             uint64_t address)
{
    cache->space = space;
    const struct code_region *region = address_space_find(space, address);
    struct unwind_rule rule;
    struct function_extent function;
    return region && look_in_table(cache, region->module, address, &rule, &function)
               ? function.start
               : 0;
}

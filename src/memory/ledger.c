#include <unistd.h>

#include "base/heap.h"
#include "base/scope.h"
#include "memory/ledger_parts.h"

/* Past any address space. Events come from the job's memory, and larger sizes would overflow. */
#define SIZE_LIMIT (1ULL << 56)

static const char *const allocator_names[ALLOCATORS] = {
    [ALLOCATOR_MALLOC] = "malloc",   [ALLOCATOR_CALLOC] = "calloc", [ALLOCATOR_REALLOC] = "realloc",
    [ALLOCATOR_ALIGNED] = "aligned", [ALLOCATOR_NEW] = "new",       [ALLOCATOR_PYTHON] = "python",
    [ALLOCATOR_MMAP] = "mmap",       [ALLOCATOR_MREMAP] = "mremap",
};

struct ledger *ledger_create(struct tables *tables, struct sink sink)
{
    struct ledger *ledger = heap_allocate(1, sizeof *ledger);
    ledger->tables = tables;
    ledger->sink = sink;
    tables_init(&ledger->own_tables);
    ledger->to_own = (struct copier){tables, &ledger->own_tables};
    ledger->from_own = (struct copier){&ledger->own_tables, tables};
    return ledger;
}

static void drop_blocks(struct ledger_process *process)
{
    process->ledger->block_count -= process->blocks.count;
    blocks_deinit(&process->blocks);
}

static void destroy_process(struct ledger_process *process)
{
    drop_blocks(process);
    VECTOR_DEINIT(&process->mappings);
    VECTOR_DEINIT(&process->watches);
    VECTOR_DEINIT(&process->dead_watches);
    VECTOR_DEINIT(&process->sites);
    VECTOR_DEINIT(&process->spare_sites);
    VECTOR_DEINIT(&process->moments);
    VECTOR_DEINIT(&process->births);
    VECTOR_DEINIT(&process->deaths);
    map_deinit(&process->site_index);
    map_deinit(&process->deaths_index);
    free(process);
}

void ledger_destroy(struct ledger *ledger)
{
    if (!ledger)
        return;
    VECTOR_EACH (process, &ledger->processes)
        destroy_process(*process);
    free((void *)ledger->processes.items);
    copier_deinit(&ledger->to_own);
    copier_deinit(&ledger->from_own);
    tables_deinit(&ledger->own_tables);
    free(ledger);
}

struct ledger_process *ledger_begin(struct ledger *ledger, pid_t pid, labels_id labels,
                                    uint64_t mean, uint64_t now)
{
    struct ledger_process *process = heap_allocate(1, sizeof *process);
    *process = (struct ledger_process){ledger, pid, {labels}, mean, .step.time = now};
    VECTOR_PUSH(&ledger->processes, process);
    return process;
}

void ledger_relabel(struct ledger_process *process, labels_id labels)
{
    process->names = (struct ledger_names){labels};
}

static uint32_t add_site(struct ledger_process *process, const struct allocation *allocation,
                         uint32_t size_class)
{
    struct site site = {
        .names = {tables_add_label(process->ledger->tables, allocation->labels, LABEL_ALLOCATOR,
                                   allocator_names[allocation->allocator]),
                  allocation->stack},
        .flags = size_class << SAMPLE_SIZE_SHIFT | (process->mean ? SAMPLE_ESTIMATED : 0),
        .is_used = true,
    };
    uint32_t index = process->spare_sites.count
                         ? process->spare_sites.items[--process->spare_sites.count]
                         : (uint32_t)process->sites.count;
    VECTOR_EXTEND(&process->sites, (size_t)index + 1);
    process->sites.items[index] = site;
    return index;
}

static uint32_t find_site(struct ledger_process *process, const struct allocation *allocation)
{
    uint32_t size_class = allocation->size ? 64 - (uint32_t)__builtin_clzll(allocation->size) : 0;
    /* A segment ends long before it has so many label sets that this overflows. */
    uint32_t kind =
        (allocation->labels * ALLOCATORS + allocation->allocator) * SAMPLE_SIZE_CLASSES +
        size_class;
    uint64_t key = map_key(kind, allocation->stack);
    uint32_t number = map_get(&process->site_index, key);
    if (!number) {
        number = add_site(process, allocation, size_class) + 1;
        map_set(&process->site_index, key, number);
    }
    return number - 1;
}

/* At random, so that sums of counts have no bias. */
static uint32_t round_count(struct ledger *ledger, double count)
{
    if (!(count > 1))
        return 1;
    ledger->random = ledger->random * 6364136223846793005ULL + 1442695040888963407ULL;
    count += (double)(ledger->random >> 32) * 0x1p-32;
    return count < UINT32_MAX ? (uint32_t)count : UINT32_MAX;
}

static void free_block(struct ledger_process *process, const struct block *block, bool temporary)
{
    step_add_death(process, block, temporary);
    if (block->bytes < LEDGER_LARGE)
        return;

    /* After a lost event, what is left of its watch may start later, or be another's. */
    for (size_t i = spans_find(&process->watches, block->address); i < process->watches.count;) {
        const struct span *watch = &process->watches.items[i];
        if (watch->block.address >= block->address + block->bytes)
            break;
        if (watch->block.serial == block->serial)
            pages_unwatch(process, watch->block.address, watch->end);
        else
            i++;
    }
}

void ledger_prefetch(const struct ledger_process *process, uint64_t address)
{
    blocks_prefetch(&process->blocks, address);
}

bool ledger_allocate(struct ledger_process *process, const struct allocation *allocation)
{
    uint64_t address = allocation->address;
    uint64_t size = allocation->size;
    bool is_mapping = allocation->allocator >= ALLOCATOR_MMAP;
    if (!address || (is_mapping && !size) || size >= SIZE_LIMIT || address + size < address ||
        allocation->bytes >= SIZE_LIMIT || allocation->allocator >= ALLOCATORS)
        return true;
    if (is_mapping ? process->mappings.count >= LEDGER_SPAN_LIMIT
                   : process->ledger->block_count >= LEDGER_BLOCK_LIMIT)
        return false;
    struct block *slot = is_mapping ? NULL : blocks_claim(&process->blocks, address);
    if (!slot)
        ledger_unmap(process, address, size, false);
    else if (slot->address)
        free_block(process, slot, false);
    else
        process->ledger->block_count++;

    struct block block = {address, ++process->serial, MAX(allocation->bytes, size),
                          round_count(process->ledger, allocation->count),
                          find_site(process, allocation)};
    if (slot)
        *slot = block;
    else
        spans_insert(&process->mappings, (struct span){block, address + size});
    step_add_birth(process, &block, allocation->time);
    if (size >= LEDGER_LARGE && process->watches.count < LEDGER_SPAN_LIMIT)
        pages_watch(process, &block, size);
    return true;
}

void ledger_free(struct ledger_process *process, uint64_t address, bool temporary)
{
    struct block block;
    if (!blocks_take(&process->blocks, address, &block))
        return;
    process->ledger->block_count--;
    free_block(process, &block, temporary);
}

struct unmapping {
    struct ledger_process *process;
    bool temporary;
};

static void free_piece(void *context, const struct span *piece)
{
    const struct unmapping *unmapping = context;
    step_add_death(unmapping->process, &piece->block, unmapping->temporary);
    pages_unwatch(unmapping->process, piece->block.address, piece->end);
}

void ledger_unmap(struct ledger_process *process, uint64_t address, uint64_t length, bool temporary)
{
    /* The kernel takes whole pages. */
    uint64_t end = roundup(address + MIN(length, SIZE_LIMIT), (uint64_t)getpagesize());
    /* To cut a piece out of one makes two. */
    size_t first = spans_find(&process->mappings, address);
    bool adds_one = first < process->mappings.count &&
                    process->mappings.items[first].block.address < address &&
                    process->mappings.items[first].end > end;
    if (length && end > address && !(adds_one && process->mappings.count >= LEDGER_SPAN_LIMIT))
        spans_cut(&process->mappings, address, end, free_piece,
                  &(struct unmapping){process, temporary});
}

void ledger_exec(struct ledger_process *process)
{
    pages_unwatch(process, 0, UINT64_MAX);
    for (size_t i = 0; i < process->blocks.capacity; i++)
        if (process->blocks.slots[i].address)
            step_add_death(process, &process->blocks.slots[i], false);
    drop_blocks(process);
    spans_cut(&process->mappings, 0, UINT64_MAX, free_piece, &(struct unmapping){process});
}

static uint64_t resident(const struct ledger_holding *holding)
{
    return holding->bytes - holding->untouched;
}

static void rank(struct ledger_holdings *holdings, struct ledger_holding holding)
{
    holdings->bytes += holding.bytes;
    holdings->untouched += holding.untouched;
    size_t place = holdings->count;
    for (; place && resident(&holding) > resident(&holdings->largest[place - 1]); place--)
        if (place < ARRAY_LENGTH(holdings->largest))
            holdings->largest[place] = holdings->largest[place - 1];
    if (place < ARRAY_LENGTH(holdings->largest))
        holdings->largest[place] = holding;
    holdings->count = MIN(holdings->count + 1, ARRAY_LENGTH(holdings->largest));
}

static stack_id own_stack(struct ledger *ledger, struct ledger_names names)
{
    return names.are_own ? names.stack : copier_stack(&ledger->to_own, names.stack);
}

/* Only the ledger's own tables give a stack the same id whichever segment it is from. */
static struct ledger_holdings count_holdings(struct ledger_process *process)
{
    struct ledger *ledger = process->ledger;
    VECTOR(struct ledger_holding) stacks = {0};
    SCOPED(map_deinit) struct map index = {0};
    SCOPED_FREE uint64_t *untouched = heap_allocate(process->sites.count, sizeof *untouched);
    VECTOR_EACH (watch, &process->watches)
        untouched[watch->block.site] += pages_untouched(watch, ledger->last_tick);
    VECTOR_EACH (site, &process->sites) {
        if (!site->alive.bytes)
            continue;
        stack_id stack = own_stack(ledger, site->names);
        if (!map_get(&index, stack)) {
            VECTOR_PUSH(&stacks, (struct ledger_holding){stack});
            map_set(&index, stack, (uint32_t)stacks.count);
        }
        struct ledger_holding *holding = &stacks.items[map_get(&index, stack) - 1];
        holding->bytes += site->alive.bytes;
        holding->count += site->alive.count;
        holding->untouched += MIN(untouched[site - process->sites.items], site->alive.bytes);
    }
    struct ledger_holdings holdings = {.estimated = process->mean != 0};
    VECTOR_EACH (holding, &stacks)
        rank(&holdings, *holding);
    VECTOR_DEINIT(&stacks);
    return holdings;
}

bool ledger_find_holdings(struct ledger *ledger, pid_t pid, struct ledger_holdings *holdings)
{
    bool found = false;
    VECTOR_EACH (process, &ledger->processes) {
        if ((*process)->pid == pid) {
            *holdings = count_holdings(*process);
            found = true;
        }
    }
    for (size_t age = 1; !found && age <= MIN(ledger->ended_count, LEDGER_ENDED_LIMIT); age++) {
        const struct ended_process *ended =
            &ledger->ended[(ledger->ended_count - age) % LEDGER_ENDED_LIMIT];
        found = ended->pid == pid;
        *holdings = ended->holdings;
    }
    for (size_t i = 0; found && i < holdings->count; i++)
        holdings->largest[i].stack = copier_stack(&ledger->from_own, holdings->largest[i].stack);
    return found;
}

void ledger_end(struct ledger_process *process, uint64_t now)
{
    struct ledger *ledger = process->ledger;
    step_finish(process, now);
    step_write_end(process);
    ledger->ended[ledger->ended_count++ % LEDGER_ENDED_LIMIT] =
        (struct ended_process){process->pid, count_holdings(process)};
    for (size_t i = 0; i < ledger->processes.count; i++)
        if (ledger->processes.items[i] == process)
            ledger->processes.items[i] = ledger->processes.items[--ledger->processes.count];
    destroy_process(process);
}

void ledger_tick(struct ledger *ledger, uint64_t now)
{
    ledger->last_tick = now;
    /* They take turns at being first, since the first may spend the whole budget. */
    ledger->next_process++;
    for (size_t i = 0; i < ledger->processes.count; i++)
        pages_look(ledger->processes.items[(ledger->next_process + i) % ledger->processes.count],
                   now);
}

void ledger_flush(struct ledger *ledger, uint64_t now)
{
    VECTOR_EACH (process, &ledger->processes)
        step_finish(*process, now);
}

/* Where the names go that outlive a segment, from the recorder's tables and from the ledger's. */
struct move {
    struct copier recent, older;
};

static void move_names(struct move *move, struct ledger_names *names)
{
    struct copier *copier = names->are_own ? &move->older : &move->recent;
    *names = (struct ledger_names){copier_labels(copier, names->labels),
                                   copier_stack(copier, names->stack), true};
}

static void move_process(struct move *move, struct ledger_process *process)
{
    move_names(move, &process->names);
    process->is_announced = false;
    map_deinit(&process->site_index);
    VECTOR_EACH (site, &process->sites) {
        if (site->alive.bytes || site->alive.count) {
            move_names(move, &site->names);
        } else if (site->is_used) {
            *site = (struct site){0};
            VECTOR_PUSH(&process->spare_sites, (uint32_t)(site - process->sites.items));
        }
    }
}

void ledger_end_segment(struct ledger *ledger, uint64_t now)
{
    ledger_flush(ledger, now);
    SCOPED(tables_deinit) struct tables older = ledger->own_tables;
    tables_init(&ledger->own_tables);
    struct move move = {{ledger->tables, &ledger->own_tables}, {&older, &ledger->own_tables}};
    VECTOR_EACH (process, &ledger->processes)
        move_process(&move, *process);
    for (size_t i = 0; i < LEDGER_ENDED_LIMIT; i++) {
        struct ledger_holdings *holdings = &ledger->ended[i].holdings;
        for (size_t j = 0; j < holdings->count; j++)
            holdings->largest[j].stack = copier_stack(&move.older, holdings->largest[j].stack);
    }
    copier_deinit(&move.recent);
    copier_deinit(&move.older);
    copier_deinit(&ledger->to_own);
    copier_deinit(&ledger->from_own);
}

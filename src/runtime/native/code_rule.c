/*
 * A function knows how to return. So we follow its instructions from the program counter to a
 * return, with each register as a sum or a load in terms of the present ones. What the stack
 * pointer and the preserved registers hold there is the rule. Every path must come to the same, so
 * any one will do, and no branch has to be decided.
 *
 * But a call may never return, and what follows it is then other code, often the next function.
 * So paths with fewer calls go first. And since the stack is aligned alike at a call and at the
 * caller's, a path on which it is not has run into such code. On arm64 that shows in a return
 * address which was never restored.
 */
#include "runtime/native/code_rule.h"

#include "base/heap.h"
#include "base/map.h"
#include "runtime/native/instruction.h"

enum {
    STEP_LIMIT = 8192,
    SWEEP_LIMIT = 64 * 1024, /* Bytes. */
    SHORT_FUNCTION = 64,     /* Instructions. */
    FRAME_LIMIT = 1 << 30,
    STORE_LIMIT = 24,
    READY_LIMIT = 128,
    DEFERRED_LIMIT = 64,
    STACK_ALIGNMENT = 16,
    WORD = 8,
};

struct value {
    enum {
        UNKNOWN,
        SUM, /* `base` as it was at the start, plus `offset`. */
        LOADED,
    } kind : 8;
    uint8_t base;
    int32_t offset;
};

struct path {
    uint64_t pc;
    struct value registers[REGISTER_COUNT];
    struct {
        struct value address, value;
    } stores[STORE_LIMIT];
    size_t store_count;
    uint32_t alignments; /* A bit for the stack pointer's remainder at each doubtful call. */
};

struct code_search {
    const struct memory *code;
    uint64_t goal; /* If set, we look for this address and not for a return. */
    struct map visited;
    struct path path;
    struct path ready[READY_LIMIT], deferred[DEFERRED_LIMIT];
    size_t ready_count, deferred_first, deferred_end;
};

struct code_search *code_search_create(void)
{
    return heap_allocate(1, sizeof(struct code_search));
}

void code_search_destroy(struct code_search *search)
{
    if (search)
        map_deinit(&search->visited);
    free(search);
}

static bool is_same(struct value one, struct value other)
{
    return one.kind == other.kind && one.base == other.base && one.offset == other.offset;
}

static struct value plus(struct value value, int32_t offset)
{
    if (offset &&
        (value.kind != SUM || __builtin_add_overflow(value.offset, offset, &value.offset)))
        return (struct value){UNKNOWN};
    return value;
}

static size_t find_store(const struct path *path, struct value address)
{
    size_t i = 0;
    while (i < path->store_count && !is_same(path->stores[i].address, address))
        i++;
    return i;
}

static struct value load(const struct path *path, struct value address)
{
    if (address.kind != SUM)
        return (struct value){UNKNOWN};
    size_t i = find_store(path, address);
    return i < path->store_count ? path->stores[i].value
                                 : (struct value){LOADED, address.base, address.offset};
}

static bool is_preserved(size_t number)
{
    return calling_convention.preserved >> number & 1;
}

/* Those that matter are a prologue's: this function's, or that of one which it jumps to. */
static void store(struct path *path, struct value address, struct value value)
{
    size_t i = find_store(path, address);
    bool may_be_callers = value.kind == SUM || (value.kind == LOADED && is_preserved(value.base));
    bool is_pushed = address.base == REGISTER_SP && address.offset < 0;
    if (address.kind != SUM || i == STORE_LIMIT ||
        (i == path->store_count && !may_be_callers && !is_pushed))
        return;
    path->stores[i].address = address;
    path->stores[i].value = value;
    path->store_count = MAX(path->store_count, i + 1);
}

static void apply(struct path *path, struct effect effect)
{
    struct value *changed = &path->registers[effect.number];
    struct value sum = plus(path->registers[effect.base], effect.offset);
    if (effect.kind == EFFECT_STORE)
        store(path, sum, *changed);
    else if (effect.kind == EFFECT_LOAD)
        *changed = load(path, sum);
    else
        *changed = effect.kind == EFFECT_SET ? sum : (struct value){UNKNOWN};
}

/* A compiler need not align the stack for such a function, if it can see that. */
static bool returns_at_once(const struct memory *code, uint64_t pc)
{
    for (int step = 0; pc && step < SHORT_FUNCTION; step++) {
        struct instruction next = instruction_decode(code, pc);
        if (next.flow > FLOW_JUMP)
            return next.flow == FLOW_RETURN;
        pc = next.flow == FLOW_JUMP ? next.target : next.next;
    }
    return false;
}

/* Returns whether the call is sure to come back. */
static bool pass_call(const struct memory *code, struct path *path, uint64_t target)
{
    for (size_t number = 0; number < REGISTER_COUNT; number++)
        if (!is_preserved(number))
            path->registers[number] = (struct value){UNKNOWN};
    if (returns_at_once(code, target))
        return true;
    struct value pointer = path->registers[REGISTER_SP];
    if (pointer.kind == SUM && pointer.base == REGISTER_SP)
        path->alignments |= 1U << ((uint32_t)pointer.offset % STACK_ALIGNMENT);
    return false;
}

static void begin(struct code_search *search, const struct memory *code, uint64_t pc, uint64_t goal)
{
    search->code = code;
    search->goal = goal;
    map_clear(&search->visited);
    search->deferred_first = search->deferred_end = 0;
    search->ready_count = 1;
    search->ready[0] = (struct path){pc};
    for (size_t number = 0; number < REGISTER_COUNT; number++)
        search->ready[0].registers[number] = (struct value){SUM, (uint8_t)number};
}

/* Follows `search->path` to its end. Returns whether that is what we look for. */
static bool follow(struct code_search *search)
{
    struct path *path = &search->path;
    while (!search->goal || path->pc != search->goal) {
        if (search->visited.count >= STEP_LIMIT || map_get(&search->visited, path->pc))
            return false;
        struct instruction next = instruction_decode(search->code, path->pc);
        /* Many paths share a return, and one that is refused must not hide it from the others. */
        if (next.flow == FLOW_RETURN || next.flow == FLOW_STUB)
            return !search->goal;
        if (next.flow == FLOW_STOP || next.flow == FLOW_COMPUTED)
            return false;
        map_set(&search->visited, path->pc, 1);
        for (size_t i = 0; i < next.effect_count; i++)
            apply(path, next.effects[i]);

        /* The way out lies ahead. */
        bool jumps = next.flow == FLOW_JUMP || (next.flow == FLOW_BRANCH && next.target > path->pc);
        path->pc = jumps ? next.target : next.next;
        if (next.flow == FLOW_BRANCH && search->ready_count < READY_LIMIT) {
            search->ready[search->ready_count] = *path;
            search->ready[search->ready_count++].pc = jumps ? next.next : next.target;
        }
        if (next.flow == FLOW_CALL && !pass_call(search->code, path, next.target) &&
            path->pc != search->goal) {
            if (search->deferred_end - search->deferred_first < DEFERRED_LIMIT)
                search->deferred[search->deferred_end++ % DEFERRED_LIMIT] = *path;
            return false;
        }
    }
    return true;
}

/* Leaves the next path that gets there in `search->path`. */
static bool find_path(struct code_search *search)
{
    while (search->ready_count || search->deferred_first < search->deferred_end) {
        search->path = search->ready_count
                           ? search->ready[--search->ready_count]
                           : search->deferred[search->deferred_first++ % DEFERRED_LIMIT];
        if (follow(search))
            return true;
    }
    return false;
}

/* It is saved through the stack pointer and restored through the frame's, so it may not be yet. */
static bool is_saved_later(const struct path *path, uint8_t number)
{
    for (size_t i = 0; i < path->store_count; i++)
        if (is_same(path->stores[i].value, (struct value){SUM, number}) &&
            path->stores[i].address.base == REGISTER_SP && path->stores[i].address.offset < 0)
            return true;
    return false;
}

static struct register_rule rule_for(const struct path *path, uint8_t number, struct value value,
                                     struct value top)
{
    if (is_same(value, (struct value){SUM, number}))
        return (struct register_rule){RULE_SAME};
    if (value.kind == SUM)
        return (struct register_rule){RULE_REGISTER, value.base, .value = value.offset};
    int32_t offset = 0;
    if (value.kind == LOADED && value.base == top.base &&
        !__builtin_sub_overflow(value.offset, top.offset, &offset) && offset < 0 &&
        (top.base == REGISTER_SP || !is_saved_later(path, number)))
        return (struct register_rule){RULE_AT_OFFSET, .value = offset};
    return (struct register_rule){RULE_UNDEFINED};
}

static bool is_aligned(const struct path *path, int32_t top)
{
    return !(path->alignments & ~(1U << ((uint32_t)top % STACK_ALIGNMENT)));
}

static bool make_rule(const struct path *path, struct unwind_rule *rule)
{
    const uint8_t link = calling_convention.return_register;
    bool pops = calling_convention.pushes_return;
    struct value pointer = path->registers[REGISTER_SP];
    struct value top = plus(pointer, pops ? WORD : 0);
    if (top.kind != SUM ||
        (top.base == REGISTER_SP && (top.offset < 0 || !is_aligned(path, top.offset))))
        return false;
    *rule = (struct unwind_rule){.frame = {RULE_REGISTER, top.base, .value = top.offset},
                                 .return_register = link,
                                 .is_inferred = true};
    for (size_t number = 0; number < REGISTER_COUNT; number++)
        if (is_preserved(number) && number != REGISTER_SP)
            rule->saved[number] = rule_for(path, (uint8_t)number, path->registers[number], top);
    rule->saved[link] =
        rule_for(path, link, pops ? load(path, pointer) : path->registers[link], top);
    return rule->saved[link].kind != RULE_UNDEFINED;
}

static void make_signal_rule(struct unwind_rule *rule)
{
    const uint8_t stack_pointer_plus = 0x70 + REGISTER_SP;
    const uint8_t dereference = 0x06;
    *rule = (struct unwind_rule){.return_register = calling_convention.signal_pc_register,
                                 .is_signal_frame = true};
    for (size_t number = 0; number < REGISTER_COUNT; number++) {
        uint16_t offset = calling_convention.signal_offsets[number];
        const uint8_t bytes[] = {stack_pointer_plus, (uint8_t)(offset | 0x80),
                                 (uint8_t)(offset >> 7), dereference};
        if (!offset)
            continue;
        *(number == REGISTER_SP ? &rule->frame : &rule->saved[number]) = (struct register_rule){
            RULE_EXPRESSION, .length = sizeof bytes, .value = rule->expression_length};
        memcpy(rule->expressions + rule->expression_length, bytes, sizeof bytes);
        rule->expression_length += sizeof bytes;
    }
}

bool code_rule_infer(struct code_search *search, struct code_place place, struct unwind_rule *rule)
{
    if (instruction_ends_signal(place.code, place.pc)) {
        make_signal_rule(rule);
        return true;
    }
    begin(search, place.code, place.pc, 0);
    if (place.follows_call) {
        struct instruction call = instruction_call_before(place.code, place.pc);
        if (call.flow != FLOW_CALL)
            return false;
        pass_call(place.code, &search->ready[0], call.target);
    }
    while (find_path(search))
        if (make_rule(&search->path, rule))
            return true;
    *rule = (struct unwind_rule){.return_register = calling_convention.return_register};
    rule->saved[rule->return_register].kind = RULE_UNDEFINED;
    return place.follows_call && instruction_is_outermost(place.code, place.pc);
}

/* By alloca or to align it, on whichever path; or page by page, which is done in a loop. */
static bool computes_stack_pointer(const struct memory *code, struct function_extent function,
                                   uint8_t frame_register)
{
    for (uint64_t pc = function.start; pc < function.end;) {
        struct instruction next = instruction_decode(code, pc);
        for (const struct effect *it = next.effects; it < next.effects + next.effect_count; it++) {
            bool is_plain = it->kind == EFFECT_SET &&
                            (it->base == REGISTER_SP || it->base == frame_register) &&
                            (it->offset >= 0 || it->offset % MEMORY_PAGE);
            if (it->number == REGISTER_SP && it->kind != EFFECT_STORE && !is_plain)
                return true;
        }
        if (next.next <= pc)
            return true;
        pc = next.next;
    }
    return false;
}

bool code_rule_rebase(struct code_search *search, struct code_place place,
                      struct function_extent function, struct unwind_rule *rule)
{
    uint8_t frame_register = rule->frame.source;
    if (rule->frame.kind != RULE_REGISTER || frame_register >= REGISTER_COUNT ||
        function.end - function.start > SWEEP_LIMIT ||
        computes_stack_pointer(place.code, function, frame_register))
        return false;
    begin(search, place.code, function.start, place.pc);
    if (!find_path(search))
        return false;
    /* The path must come to the same frame as the table. That of a function's cold part does not.
     */
    struct value top = {SUM, REGISTER_SP, calling_convention.pushes_return ? WORD : 0};
    struct value pointer = search->path.registers[REGISTER_SP];
    if (!is_same(plus(search->path.registers[frame_register], rule->frame.value), top) ||
        pointer.kind != SUM || pointer.base != REGISTER_SP || pointer.offset < -FRAME_LIMIT)
        return false;
    rule->frame =
        (struct register_rule){RULE_REGISTER, REGISTER_SP, .value = top.offset - pointer.offset};
    rule->is_inferred = true;
    return true;
}

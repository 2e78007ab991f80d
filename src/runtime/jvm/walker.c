/*
 * Native and Java frames come in runs. The unwinder follows a native run until it reaches the code
 * cache. A Java run ends at the call stub, through which native code has called it.
 *
 * Within a Java run, every frame but the first is stopped at a call, and so has a fixed shape: an
 * interpreted one hangs from the frame pointer, and a compiled one has the size that its blob
 * gives. Each must bear that out. A compiled frame has to be at a call that the compiler has
 * described, and an interpreted one at a bytecode of its own method.
 *
 * The first frame may be half built or half gone, or a stub's that has pushed registers. There we
 * list the callers that it could have, the surest first. A guess is believed only if it leads all
 * the way to the call stub.
 */
#include "runtime/jvm/walker.h"

enum {
    WORD = sizeof(uint64_t),
    CANDIDATE_LIMIT = 8,
    STEP_LIMIT =
        8 * JVM_DEPTH_LIMIT, /* Guesses that fail leave no frames, so those are no bound. */
    ARGUMENT_AREA = 4096,    /* The most that an adapter adds to its caller's frame. */
    MAJOR_WITH_MIRROR = 9,

    /* Slots of an interpreted frame, in words from its frame pointer. No table lists them all. */
    SLOT_RETURN = 1,
    SLOT_SENDER_SP = -1,
    SLOT_METHOD = -3,
    OLD_SLOT_BYTECODE = -7,
#if defined(__x86_64__)
    SLOT_BYTECODE = -8,
    SLOT_CALL_WRAPPER = -6,
    REGISTER_METHOD = 3,
    REGISTER_BYTECODE = 13,
    REGISTER_LINK = 0, /* Where the return address is kept while arguments are moved. */
    REGISTER_SENDER_SP = 13,
    OLD_REGISTER_SENDER_SP = 13,
    RETURN_IS_PUSHED = true,
#elif defined(__aarch64__)
    SLOT_BYTECODE = -9,
    SLOT_CALL_WRAPPER = -8,
    REGISTER_METHOD = 12,
    REGISTER_BYTECODE = 22,
    REGISTER_LINK = 30,
    REGISTER_SENDER_SP = 19,
    OLD_REGISTER_SENDER_SP = 13,
    RETURN_IS_PUSHED = false,
#endif
    MAJOR_WITH_NEW_SENDER_SP = 20,
};

struct cursor {
    uint64_t pc, sp, fp;
};

struct walk {
    const struct jvm_walker *walker;
    const struct jvm_runtime *runtime;
    struct jvm_stack *stack;

    /* Of the first frame of the present run. */
    struct registers registers;
    bool is_interrupted;

    struct candidate {
        struct cursor caller;
        bool is_guess;
    } candidates[CANDIDATE_LIMIT];
    size_t candidate_count;
    struct cursor native_caller; /* Of a stub that the JVM calls as a C function; else zeroes. */
    size_t steps;
};

/* Zero outside the copy, which is no address. */
static uint64_t slot(const struct walk *walk, uint64_t base, int64_t index)
{
    uint64_t value = 0;
    return unwinder_load(&walk->walker->native, base + (uint64_t)index * WORD, &value) ? value : 0;
}

static uint64_t register_of(const struct walk *walk, size_t number)
{
    uint64_t value = 0;
    return registers_get(&walk->registers, number, &value) ? value : 0;
}

static bool push(struct walk *walk, struct jvm_frame frame)
{
    if (walk->stack->count == JVM_DEPTH_LIMIT)
        return false;
    walk->stack->frames[walk->stack->count++] = frame;
    return true;
}

static const struct jvm_blob *blob_at(const struct walk *walk, uint64_t pc)
{
    const struct jvm_code_source *code = &walk->walker->code;
    return jvm_heap_of(walk->runtime, pc) ? code->blob(code->context, pc) : NULL;
}

/* The caller of a frame that ends at `top` with the frame pointer and the return address. */
static struct cursor caller_at(const struct walk *walk, uint64_t top)
{
    return (struct cursor){registers_strip_signature(slot(walk, top, -1)), top,
                           slot(walk, top, -2)};
}

/* `pointers` are where its bytecode may be. With none, the frame is at the method's beginning. */
static bool push_interpreted(struct walk *walk, uint64_t address, const uint64_t *pointers,
                             size_t count)
{
    const struct jvm_code_source *code = &walk->walker->code;
    struct jvm_range bytecode = {0};
    struct jvm_frame frame = {JVM_FRAME_INTERPRETED,
                              .method = code->method(code->context, address, &bytecode)};
    bool is_placed = !count || bytecode.start == bytecode.end; /* A native method has none. */
    for (size_t i = 0; i < count && !is_placed; i++) {
        /* During a collection, JDK 8 has an index there. */
        bool is_index = walk->runtime->major < MAJOR_WITH_MIRROR && i == count - 1 &&
                        pointers[i] < bytecode.end - bytecode.start;
        is_placed = is_index || jvm_range_has(bytecode, pointers[i]);
        frame.address = is_index ? pointers[i] : pointers[i] - bytecode.start;
    }
    return frame.method && is_placed && push(walk, frame);
}

static int bytecode_slot(const struct walk *walk)
{
    return walk->runtime->major < MAJOR_WITH_MIRROR ? OLD_SLOT_BYTECODE : SLOT_BYTECODE;
}

static struct cursor interpreted_caller(const struct walk *walk, uint64_t fp)
{
    struct cursor caller = caller_at(walk, fp + (SLOT_RETURN + 1) * (uint64_t)WORD);
    caller.sp = slot(walk, fp, SLOT_SENDER_SP);
    return caller;
}

/* A deoptimized frame returns to a handler, and keeps the address that this has replaced. */
static uint64_t original_pc(const struct walk *walk, const struct jvm_blob *blob, struct cursor at)
{
    bool is_deoptimized = at.pc == blob->deopt_handlers[0] || at.pc == blob->deopt_handlers[1];
    return is_deoptimized ? slot(walk, at.sp + blob->original_pc, 0) : at.pc;
}

/*
 * Between a virtual thread's frames and its carrier's lie some arguments and a record, of a size
 * that no table gives. Neither holds a return address, so the first is the carrier's.
 */
static bool cross_to_carrier(struct walk *walk, struct cursor *at)
{
    for (uint64_t top = at->sp + (uint64_t)2 * WORD;
         top - at->sp < ARGUMENT_AREA && walk->steps++ < STEP_LIMIT; top += WORD) {
        struct cursor caller = caller_at(walk, top);
        const struct jvm_code_source *code = &walk->walker->code;
        bool is_interpreted = jvm_range_has(walk->runtime->interpreter, caller.pc);
        const struct jvm_blob *blob = is_interpreted ? NULL : blob_at(walk, caller.pc);
        struct jvm_range bytecode;
        if (is_interpreted
                ? caller.fp > top &&
                      code->method(code->context, slot(walk, caller.fp, SLOT_METHOD), &bytecode)
                : blob && jvm_blob_has_call(blob, original_pc(walk, blob, caller))) {
            *at = caller;
            return push(walk, (struct jvm_frame){JVM_FRAME_VIRTUAL_GAP});
        }
    }
    return false;
}

/* Adds a frame that is stopped at a call, and moves on to its caller. */
static bool step(struct walk *walk, struct cursor *at)
{
    const struct jvm_frame *callee = &walk->stack->frames[MAX(walk->stack->count, 1) - 1];
    if (jvm_range_has(walk->runtime->interpreter, at->pc)) {
        uint64_t fp = at->fp;
        uint64_t pointer = slot(walk, fp, bytecode_slot(walk));
        /* The deoptimizer lays out empty frames, which hold whatever was on the stack before. */
        bool is_empty =
            walk->stack->count && callee->blob && callee->blob->kind == BLOB_DEOPTIMIZER;
        if (is_empty || fp < at->sp ||
            !push_interpreted(walk, slot(walk, fp, SLOT_METHOD), &pointer, 1))
            return false;
        *at = interpreted_caller(walk, fp);
        return at->sp > fp || at->fp > fp;
    }
    const struct jvm_blob *blob = blob_at(walk, at->pc);
    if (blob && blob->kind == BLOB_CONTINUATIONS)
        return cross_to_carrier(walk, at);
    if (!blob || !blob->frame_size)
        return false;
    uint64_t pc = original_pc(walk, blob, *at);
    if (blob->kind == BLOB_COMPILED && !jvm_blob_has_call(blob, pc))
        return false;
    *at = caller_at(walk, at->sp + blob->frame_size);
    return push(walk, (struct jvm_frame){JVM_FRAME_BLOB, pc, blob});
}

static void propose(struct walk *walk, struct cursor caller, bool is_guess)
{
    caller.pc = registers_strip_signature(caller.pc);
    if (walk->candidate_count < CANDIDATE_LIMIT && jvm_heap_of(walk->runtime, caller.pc))
        walk->candidates[walk->candidate_count++] = (struct candidate){caller, is_guess};
}

static uint64_t sender_sp(const struct walk *walk)
{
    bool is_new = walk->runtime->major >= MAJOR_WITH_NEW_SENDER_SP;
    return register_of(walk, is_new ? REGISTER_SENDER_SP : OLD_REGISTER_SENDER_SP);
}

/* There is no frame, or just its first word. With `sp`, the caller's frame begins there. */
static void propose_frameless(struct walk *walk, struct cursor at, uint64_t sp)
{
    if (RETURN_IS_PUSHED)
        propose(walk, (struct cursor){slot(walk, at.sp, 0), sp ? sp : at.sp + WORD, at.fp}, true);
    if (sp || !RETURN_IS_PUSHED)
        propose(walk, (struct cursor){register_of(walk, REGISTER_LINK), sp ? sp : at.sp, at.fp},
                true);
    struct cursor pushed = caller_at(walk, at.sp + (uint64_t)2 * WORD);
    pushed.sp = sp ? sp : pushed.sp;
    if (pushed.fp == at.fp)
        propose(walk, pushed, true);
}

static bool is_entering(const struct jvm_runtime *runtime, uint64_t pc)
{
    for (size_t i = 0; i < runtime->entry_count; i++)
        if (jvm_range_has(runtime->entries[i], pc))
            return true;
    return false;
}

/* On x86-64, a method returns by `leave; pop r13; mov rsp, rbx; jmp r13`. */
static bool propose_return(struct walk *walk, struct cursor at)
{
    const uint64_t places[] = {register_of(walk, REGISTER_BYTECODE), slot(walk, at.sp, 0)};
    uint64_t sp = register_of(walk, REGISTER_METHOD);
    for (size_t i = 0; RETURN_IS_PUSHED && sp - at.sp < ARGUMENT_AREA && i < 2; i++)
        propose(walk, (struct cursor){places[i], sp, at.fp}, true);
    return walk->candidate_count;
}

static bool open_interpreted(struct walk *walk, struct cursor at)
{
    uint64_t entered = register_of(walk, REGISTER_METHOD);
    if (walk->is_interrupted && is_entering(walk->runtime, at.pc)) {
        push_interpreted(walk, entered, NULL, 0);
        propose_frameless(walk, at, sender_sp(walk));
        return true;
    }
    if (walk->is_interrupted && propose_return(walk, at))
        return true;
    if (at.fp < at.sp)
        return false;
    uint64_t words = (at.fp - at.sp) / WORD;
    struct cursor caller = interpreted_caller(walk, at.fp);
    caller.sp = words >= -SLOT_SENDER_SP ? caller.sp : sender_sp(walk);
    uint64_t pointers[] = {register_of(walk, REGISTER_BYTECODE),
                           slot(walk, at.fp, bytecode_slot(walk))};
    bool is_whole = words >= (uint64_t)-bytecode_slot(walk);
    if (!push_interpreted(walk, words >= -SLOT_METHOD ? slot(walk, at.fp, SLOT_METHOD) : entered,
                          pointers + !walk->is_interrupted,
                          is_whole ? 1U + walk->is_interrupted : 0))
        return false;
    propose(walk, caller, false);
    return true;
}

static uint64_t recover(const struct walk *walk, struct register_rule rule, uint64_t top,
                        size_t number)
{
    uint64_t offset = (uint64_t)(int64_t)rule.value;
    return rule.kind == RULE_SAME        ? register_of(walk, number)
           : rule.kind == RULE_AT_OFFSET ? slot(walk, top + offset, 0)
           : rule.kind == RULE_REGISTER  ? register_of(walk, rule.source) + offset
                                         : 0;
}

static void propose_way_out(struct walk *walk, const struct jvm_blob *blob, struct cursor at)
{
    const struct jvm_code_source *code = &walk->walker->code;
    struct jvm_way_out way;
    if (!code->way_out(code->context, blob, at.pc, walk->is_interrupted, &way))
        return;
    uint64_t top = recover(walk, way.top, 0, REGISTER_SP);
    struct cursor caller = {recover(walk, way.return_address, top, REGISTER_LINK), top,
                            recover(walk, way.frame_pointer, top, REGISTER_FP)};
    const struct rule_source *rules = &walk->walker->native.rules;
    if (top < at.sp)
        return;
    propose(walk, caller, top != at.sp + blob->frame_size);
    if (blob->kind == BLOB_STUB && !jvm_heap_of(walk->runtime, caller.pc) &&
        rules->can_return_to(rules->context, caller.pc, true))
        walk->native_caller = caller;
}

/* If the frame pointer is an older frame's, the way back to the true caller lies below it. */
static bool has_own_frame_pointer(const struct walk *walk, struct cursor at)
{
    for (uint64_t offset = 0; offset < at.fp - at.sp; offset += WORD)
        if (jvm_heap_of(walk->runtime, registers_strip_signature(slot(walk, at.sp + offset, 0))))
            return false;
    return true;
}

static bool open_blob(struct walk *walk, struct cursor at)
{
    const struct jvm_blob *blob = blob_at(walk, at.pc);
    uint64_t pc = blob && !walk->is_interrupted ? original_pc(walk, blob, at) : at.pc;
    if (!blob || !jvm_range_has(blob->range, pc) ||
        !push(walk, (struct jvm_frame){JVM_FRAME_BLOB, pc, blob}))
        return false;
    bool is_at_call = !walk->is_interrupted && blob->frame_size &&
                      (blob->kind != BLOB_COMPILED || jvm_blob_has_call(blob, pc));
    if (!is_at_call && blob->kind != BLOB_ADAPTER)
        propose_way_out(walk, blob, at);
    if (blob->frame_size && at.pc >= blob->frame_complete)
        propose(walk, caller_at(walk, at.sp + blob->frame_size), !is_at_call);
    if (is_at_call && blob->kind >= BLOB_COMPILED)
        return true;
    if (blob->kind == BLOB_ADAPTER && walk->is_interrupted &&
        sender_sp(walk) - at.sp < ARGUMENT_AREA)
        propose_frameless(walk, at, sender_sp(walk));
    if (walk->is_interrupted)
        propose_frameless(walk, at, 0);
    if (blob->kind == BLOB_COMPILED || blob->kind == BLOB_ADAPTER || at.fp - at.sp >= ARGUMENT_AREA)
        return true;
    struct cursor linked = caller_at(walk, at.fp + (uint64_t)2 * WORD);
    /* The barrier at a method's entry pushes -1 before the frame pointer. */
    if (linked.pc == UINT64_MAX)
        linked = (struct cursor){slot(walk, linked.sp, 0), linked.sp + WORD, linked.fp};
    else if (!has_own_frame_pointer(walk, at))
        return true;
    propose(walk, linked, true);
    return true;
}

static bool follow(struct walk *walk, struct cursor *at)
{
    while (at->pc != walk->runtime->call_stub_return)
        if (walk->steps++ >= STEP_LIMIT || !step(walk, at))
            return false;
    return true;
}

/* A stub, such as a collector's barrier, may be called where the compiler has described no call. */
static bool follow_leaf_call(struct walk *walk, struct cursor *at)
{
    const struct jvm_blob *blob = blob_at(walk, at->pc);
    if (!blob || blob->kind != BLOB_COMPILED || jvm_blob_has_call(blob, at->pc))
        return follow(walk, at);
    uint64_t pc = original_pc(walk, blob, *at);
    *at = caller_at(walk, at->sp + blob->frame_size);
    return push(walk, (struct jvm_frame){JVM_FRAME_BLOB, pc, blob}) && follow(walk, at);
}

/*
 * A compiled method calls an interpreted one, or on arm64 a distant one, through a few instructions
 * at the end of its own code. They are no second frame of that method.
 */
static bool is_own_stub(const struct jvm_blob *blob, struct cursor at, struct cursor caller)
{
    return blob->kind == BLOB_COMPILED && jvm_range_has(blob->range, caller.pc) &&
           caller.sp - at.sp <= WORD && !jvm_blob_place(blob, at.pc + 1);
}

/* Adds a run of Java frames. If it reaches the call stub, `at` is that frame. */
static bool walk_java(struct walk *walk, struct cursor *at)
{
    struct jvm_stack *stack = walk->stack;
    stack->has_met_java = true;
    walk->candidate_count = 0;
    walk->native_caller = (struct cursor){0};
    if (at->pc == walk->runtime->call_stub_return)
        return true;
    bool is_interpreted = jvm_range_has(walk->runtime->interpreter, at->pc);
    if (!(is_interpreted ? open_interpreted(walk, *at) : open_blob(walk, *at)))
        return false;
    size_t opened = stack->count;
    struct jvm_frame *leaf = is_interpreted ? NULL : &stack->frames[opened - 1];
    bool is_stub = leaf && leaf->blob->kind < BLOB_COMPILED;
    const struct cursor first = *at;
    for (size_t i = 0; i < walk->candidate_count; i++) {
        *at = walk->candidates[i].caller;
        bool is_spare = leaf && is_own_stub(leaf->blob, first, *at);
        if (is_stub ? follow_leaf_call(walk, at) : follow(walk, at)) {
            if (is_spare)
                memmove(leaf, leaf + 1, (stack->count-- - opened) * sizeof *leaf);
            return true;
        }
        if (!walk->candidates[i].is_guess && stack->count > opened + is_stub)
            return false;
        stack->count = opened;
    }
    return false;
}

static const struct unwind_rule *find_native_rule(void *context, struct rule_request request)
{
    const struct jvm_walker *walker = context;
    const struct rule_source *rules = &walker->native.rules;
    return jvm_heap_of(walker->runtime, request.pc) ? NULL : rules->find(rules->context, request);
}

static bool can_return_to(void *context, uint64_t pc, bool is_guess)
{
    const struct jvm_walker *walker = context;
    const struct rule_source *rules = &walker->native.rules;
    return jvm_heap_of(walker->runtime, pc) || rules->can_return_to(rules->context, pc, is_guess);
}

/* Adds a run of native frames. Returns whether Java frames follow. */
static bool walk_native(struct walk *walk)
{
    struct jvm_stack *stack = walk->stack;
    struct unwinder unwinder = walk->walker->native;
    unwinder.rules = (struct rule_source){(void *)walk->walker, find_native_rule, can_return_to};
    struct unwinding found = {walk->registers, walk->is_interrupted, stack->scratch,
                              .room = JVM_NATIVE_RUN_LIMIT};
    enum unwind_end end = unwind(&unwinder, &found);
    bool is_java = end == UNWIND_NO_RULE && jvm_heap_of(walk->runtime, found.registers.pc);
    /* A return address with no rule may be outside all code. */
    size_t count = found.count - (is_java || (end == UNWIND_NO_RULE && !found.is_interrupted));
    for (size_t i = 0; i < count; i++)
        if (!push(walk, (struct jvm_frame){JVM_FRAME_NATIVE, found.frames[i].address}))
            return false;
    walk->registers = found.registers;
    walk->is_interrupted = found.is_interrupted;
    stack->top = end == UNWIND_ROOT ? found.frames[found.count - 1].top : 0;
    return is_java;
}

static void resume(struct walk *walk, struct cursor at)
{
    walk->registers = (struct registers){at.pc};
    walk->is_interrupted = false;
    registers_set(&walk->registers, REGISTER_SP, at.sp);
    registers_set(&walk->registers, REGISTER_FP, at.fp);
}

/* The call stub's caller has put aside the anchor of the run before. False if it is not there. */
static bool read_saved_anchor(const struct walk *walk, uint64_t fp, struct jvm_anchor *anchor)
{
    const struct jvm_layout *layout = &walk->runtime->layout;
    int64_t index = layout->call_wrapper_slot == JVM_ABSENT ? SLOT_CALL_WRAPPER
                                                            : (int32_t)layout->call_wrapper_slot;
    uint64_t wrapper = slot(walk, fp, index);
    uint64_t saved = wrapper + layout->wrapper_anchor;
    anchor->fp = slot(walk, saved + layout->anchor_fp, 0);
    anchor->pc = slot(walk, saved + layout->anchor_pc, 0);
    return wrapper > fp &&
           unwinder_load(&walk->walker->native, saved + layout->anchor_sp, &anchor->sp);
}

static bool has_frame_pointer(const struct walk *walk)
{
    return walk->registers.known >> REGISTER_FP & 1 ||
           !jvm_range_has(walk->runtime->interpreter, walk->registers.pc);
}

/* Where the native frames do not lead to the Java ones, an anchor does. */
static bool jump_to_anchor(struct walk *walk, struct jvm_anchor anchor, bool leaves_gap)
{
    struct cursor at = {anchor.pc ? anchor.pc : slot(walk, anchor.sp, -1), anchor.sp, anchor.fp};
    if (anchor.sp <= walk->walker->native.stack_address || !jvm_heap_of(walk->runtime, at.pc))
        return false;
    resume(walk, at);
    return !leaves_gap || push(walk, (struct jvm_frame){JVM_FRAME_NATIVE_GAP});
}

void jvm_walk(const struct jvm_walker *walker, const struct registers *registers,
              struct jvm_stack *stack)
{
    struct walk walk = {walker, walker->runtime, stack, *registers, true};
    stack->count = stack->top = 0;
    stack->has_met_java = stack->has_java_root = false;
    struct jvm_anchor anchor = {0};
    for (uint64_t reached = 0;;) {
        bool is_java = walk.registers.pc && walk_native(&walk);
        if (stack->has_java_root || stack->top)
            return;
        if (!is_java || !has_frame_pointer(&walk)) {
            bool has_anchor =
                reached || (walker->anchor && walker->anchor(walker->anchor_context, &anchor));
            if (!has_anchor || !jump_to_anchor(&walk, anchor, !is_java))
                return;
        }
        struct cursor at = {walk.registers.pc, register_of(&walk, REGISTER_SP),
                            register_of(&walk, REGISTER_FP)};
        bool has_ended = walk_java(&walk, &at);
        if (!has_ended && walk.native_caller.pc) {
            resume(&walk, walk.native_caller);
            continue;
        }
        if (!has_ended || at.fp <= reached || !read_saved_anchor(&walk, at.fp, &anchor))
            return;
        reached = at.fp;
        stack->has_java_root = !anchor.sp;
        resume(&walk, caller_at(&walk, at.fp + (uint64_t)2 * WORD));
    }
}

/*
 * A stack is written as its difference from the last one, and a code object's texts when it is
 * first met: the recorder comes too late for import-time code. Addresses of code are soon reused,
 * so the type's destructor tells us of each death.
 *
 * The walk is runtime/python/walker.c's, cut down to what a thread needs that stands still itself.
 */
#include "alloc/pages.h"
#include "alloc/python.h"
#include "alloc/ring.h"
#include "runtime/python/code_object.h"
#include "runtime/python/walker.h"

#define ENTRY ((uint64_t)PYTHON_FRAME_ENTRY << ALLOC_FLAGS_SHIFT)
#define GENERATOR ((uint64_t)PYTHON_FRAME_GENERATOR << ALLOC_FLAGS_SHIFT)

enum {
    SENT_BITS = 14,
    TEXT_HEAD_SIZE = 96,
    NAME_LIMIT = 4096,            /* Characters. */
    LINE_TABLE_LIMIT = 320 << 10, /* Bytes. */
    NAME_TO_DESTRUCTOR = 24,      /* In a type: past the name and two sizes. */
    BYTECODE_COPY_LIMIT = 1 << 16,
    FRAME_WORDS = sizeof(struct alloc_python_frame) / sizeof(uint64_t),
};

struct stack {
    size_t count;
    bool is_cut;
    struct alloc_python_frame frames[ALLOC_DEPTH_LIMIT]; /* Leaf first. */
};

static struct stack stacks[2];
static struct stack *written = &stacks[0], *walked = &stacks[1];
static _Atomic uint64_t sent_code[1 << SENT_BITS];
static atomic_bool has_code_died;
static bool is_runtime_written;
static void (*destroy_code)(void *code);

void python_stack_reset(void)
{
    written = &stacks[0];
    walked = &stacks[1];
    written->count = 0;
    written->is_cut = is_runtime_written = false;
    pages_clear(sent_code, sizeof sent_code);
}

static _Atomic uint64_t *slot_of(uint64_t code)
{
    return &sent_code[code * 0x9e3779b97f4a7c15U >> (64 - SENT_BITS)];
}

static void on_code_death(void *code)
{
    _Atomic uint64_t *slot = slot_of((uint64_t)code);
    if (atomic_load_explicit(slot, memory_order_relaxed) == (uint64_t)code)
        atomic_store_explicit(slot, 0, memory_order_relaxed);
    atomic_store_explicit(&has_code_died, true, memory_order_release);
    destroy_code(code);
}

static bool write_runtime(void)
{
    void (*_Atomic *destructor)(void *) =
        (void *)(python.code_type + (uint64_t)python.runtime.layout.type_name + NAME_TO_DESTRUCTOR);
    if (!destroy_code) {
        destroy_code = *destructor;
        *destructor = on_code_death;
    }
    uint8_t table[ALLOC_PYTHON_TABLE_SIZE] = {0};
    memory_read_some(&pages_memory, python.runtime.address, table, sizeof table);
    if (!ring_reserve(2 + sizeof table / sizeof(uint64_t), false))
        return false;
    ring_begin(ALLOC_PYTHON_RUNTIME, python.version);
    ring_put(python.runtime.address);
    ring_put_bytes(table, sizeof table);
    return is_runtime_written = true;
}

#define FIELD(type, base, offset) (*(const type *)((base) + (uint64_t)(offset)))

INLINE uint64_t pointer_at(uint64_t base, int32_t offset)
{
    uint64_t address = base + (uint64_t)offset;
    return address % 8 == 0 && pages_is_readable(address) ? FIELD(uint64_t, address, 0) : 0;
}

struct copy {
    size_t count, words;
    struct {
        uint64_t address, length;
    } pieces[1 + 2 * PYTHON_CODE_TEXTS];
};

static void add_piece(struct copy *copy, uint64_t address, size_t length)
{
    length = pages_readable_length(address, length);
    copy->pieces[copy->count].address = address;
    copy->pieces[copy->count++].length = length;
    copy->words += 2 + (length + sizeof(uint64_t) - 1) / sizeof(uint64_t);
}

static void add_text(struct copy *copy, uint64_t object, bool is_string)
{
    struct python_text text;
    add_piece(copy, object, TEXT_HEAD_SIZE);
    if ((is_string ? python_string_locate : python_bytes_locate)(&python.runtime, object, &text))
        add_piece(copy, text.address,
                  MIN(text.length, is_string ? NAME_LIMIT : LINE_TABLE_LIMIT) * text.width + 1);
}

/* What is no code object is written as an empty copy, which gives a frame with no name. */
static bool write_code(uint64_t code)
{
    const struct python_layout *layout = &python.runtime.layout;
    struct copy copy = {0};
    bool is_code = pointer_at(code, layout->object_type) == python.code_type;
    add_piece(&copy, code, is_code ? python_code_head_size(layout) : 0);
    if (is_code) {
        add_text(&copy, pointer_at(code, python_code_name_field(layout)), true);
        add_text(&copy, pointer_at(code, layout->code_file), true);
        add_text(&copy, pointer_at(code, layout->code_line_table), false);
    }
    if (!ring_reserve(1 + copy.words, false))
        return false;
    ring_begin(ALLOC_CODE, copy.words);
    for (size_t i = 0; i < copy.count; i++) {
        ring_put(copy.pieces[i].address);
        ring_put(copy.pieces[i].length);
        ring_put_bytes((const void *)copy.pieces[i].address, copy.pieces[i].length);
    }
    atomic_store_explicit(slot_of(code), is_code ? code : 0, memory_order_relaxed);
    return true;
}

/* Without the GIL, each thread runs a copy of the bytecode of its own. */
INLINE uint64_t bytecode_of(const struct python_layout *layout, uint64_t frame, uint64_t code)
{
    uint32_t index =
        layout->frame_bytecode_index < 0 ? 0 : FIELD(uint32_t, frame, layout->frame_bytecode_index);
    if (LIKELY(!index) || index >= BYTECODE_COPY_LIMIT)
        return code + (uint64_t)layout->code_bytecode;
    return pointer_at(pointer_at(code, layout->code_bytecode_copies), (int32_t)(index + 1) * 8);
}

/* Fails for a shim. */
INLINE bool read_frame(const struct python_layout *layout, uint64_t address,
                       struct alloc_python_frame *frame)
{
    uint64_t code =
        FIELD(uint64_t, address, layout->frame_code) & ~(uint64_t)layout->reference_tags;
    if (layout->frame_owner < 0) {
        int64_t offset = (int64_t)FIELD(int32_t, address, layout->frame_lasti) * layout->lasti_unit;
        *frame = (struct alloc_python_frame){code, (uint32_t)offset | ENTRY};
        return true;
    }
    uint8_t owner = FIELD(uint8_t, address, layout->frame_owner);
    if (owner >= PYTHON_OWNED_BY_SHIM)
        return false;
    uint64_t flags = owner == PYTHON_OWNED_BY_GENERATOR ? GENERATOR : 0;
    if (layout->frame_is_entry >= 0 && FIELD(uint8_t, address, layout->frame_is_entry))
        flags |= ENTRY;
    uint64_t offset =
        FIELD(uint64_t, address, layout->frame_instruction) - bytecode_of(layout, address, code);
    *frame = (struct alloc_python_frame){code, (uint32_t)offset | flags};
    return true;
}

static void anchor_by_cframes(const struct python_layout *layout, uint64_t cframe)
{
    for (size_t i = 0; i < walked->count; i++) {
        if (!(walked->frames[i].place & ENTRY))
            continue;
        walked->frames[i].anchor = cframe;
        cframe = pointer_at(cframe, layout->cframe_previous);
    }
}

static void walk(uint64_t state)
{
    /* As a copy, its fields stay in registers while we store. */
    const struct python_layout own = python.runtime.layout;
    const struct python_layout *layout = &own;
    uint64_t cframe = layout->thread_cframe < 0 ? 0 : pointer_at(state, layout->thread_cframe);
    uint64_t address = layout->thread_frame >= 0 ? pointer_at(state, layout->thread_frame)
                                                 : pointer_at(cframe, layout->cframe_frame);
    bool wants_anchors = ring_settings.native;
    size_t size = (size_t)layout->frame_locals;
    struct alloc_python_frame *first = walked->frames;
    struct alloc_python_frame *next = first;
    uint64_t page = 0; /* One that is readable. Most frames lie beside their callers. */
    for (size_t steps = 0; steps < ALLOC_DEPTH_LIMIT && address && address % 8 == 0; steps++) {
        if (!LIKELY(page && address - page <= MEMORY_PAGE - size)) {
            if (!pages_are_readable(address, size))
                break;
            page = address & ~(uint64_t)(MEMORY_PAGE - 1);
        }
        if (read_frame(layout, address, next)) {
            next++;
        } else if (wants_anchors && next > first && !next[-1].anchor) {
            next[-1].place |= ENTRY;
            next[-1].anchor = address;
        }
        address = FIELD(uint64_t, address, layout->frame_previous);
    }
    walked->count = (size_t)(next - first);
    walked->is_cut = address != 0;
    if (wants_anchors && layout->cframe_previous >= 0)
        anchor_by_cframes(&python.runtime.layout, cframe);
}

static size_t count_kept(void)
{
    if (atomic_load_explicit(&has_code_died, memory_order_acquire)) {
        has_code_died = false;
        /* No frame has this code, so none is kept even if this stack fails to be written. */
        if (written->count)
            written->frames[written->count - 1].code = UINT64_MAX;
    }
    size_t most = MIN(written->count, walked->count);
    size_t kept = 0;
    while (kept < most &&
           memcmp(&written->frames[written->count - 1 - kept],
                  &walked->frames[walked->count - 1 - kept], sizeof *walked->frames) == 0)
        kept++;
    return kept;
}

bool python_stack_write(uint64_t state)
{
    walked->count = walked->is_cut = 0;
    if (state && !is_runtime_written && !write_runtime())
        return false;
    if (state)
        walk(state);
    size_t kept = count_kept();
    size_t added = walked->count - kept;
    if (!added && kept == written->count && walked->is_cut == written->is_cut)
        return true;

    for (const struct alloc_python_frame *frame = walked->frames; frame < walked->frames + added;
         frame++)
        if (atomic_load_explicit(slot_of(frame->code), memory_order_relaxed) != frame->code &&
            !write_code(frame->code))
            return false;
    if (!ring_reserve(1 + added * FRAME_WORDS, false))
        return false;
    ring_begin(ALLOC_PYTHON_STACK, alloc_stack_operand(kept, added, walked->is_cut));
    while (added--) {
        struct alloc_python_frame frame = walked->frames[added];
        ring_put(frame.code);
        ring_put(frame.place);
        ring_put(frame.anchor);
    }
    struct stack *former = written;
    written = walked;
    walked = former;
    return true;
}

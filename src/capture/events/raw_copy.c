#include "capture/events/raw_copy.h"

/*
 * This is written for the kernel's verifier. Loops are callbacks, which return 1 to end them, and
 * keep their state in the room, so that one pass proves them all. Each length and offset is bounded
 * just where it is used. Calls may nest only eight deep, callbacks included.
 *
 * The job waits while this runs. Each read costs as much as copying a page, and under the
 * processor's mitigations each call is dear too, so the usual frame takes neither.
 */

#define INLINE static inline __attribute__((always_inline))

#define GOLDEN 0x9e3779b97f4a7c15U

/* Keeps the compiler from moving a bound to where the verifier cannot follow it. */
#define PIN(value) __asm__ volatile("" : "+r"(value))

enum {
    RANGE_PAGE_LIMIT = RAW_STACK_LIMIT / RAW_PAGE + 2,
    TEXT_LIMIT = 32 << 10, /* The rest of a longer one is read later, if it is still there. */
    PIECE_LIMIT = 128,     /* The job chooses how long its names are. */
    STRING_HEAD_SIZE = 128,
    CFRAME_SIZE = 24,
    SMALL_FRAME_SIZE = 80,
};

#ifdef __BPF__

/* A global function is verified once, not at each call, but must expect a null pointer. */
#define APART __attribute__((noinline))
#define IS_NULL(copier) !(copier)
#define REPEAT(limit, step, copier) bpf_loop(limit, step, &(struct raw_copier *){copier}, 0)
#define SEEN(copier) ((uint64_t *)bpf_map_lookup_elem(&seen_code, &(uint32_t){0}))
#define READ(copier, destination, length, address)                                                 \
    (bpf_probe_read_user(destination, length, (const void *)(address)) == 0)
#define EMIT(copier, piece, length)                                                                \
    (bpf_ringbuf_output(&ring, piece, length, BPF_RB_NO_WAKEUP) == 0)

#else

#include <string.h>

#define APART static
#define IS_NULL(copier) false
#define REPEAT repeat
#define SEEN(copier) (copier)->seen
#define READ(copier, ...) (copier)->read((copier)->context, __VA_ARGS__)
#define EMIT(copier, ...) (copier)->emit((copier)->context, __VA_ARGS__)

static void repeat(uint32_t limit, int (*step)(uint32_t, struct raw_copier **),
                   struct raw_copier *copier)
{
    for (uint32_t index = 0; index < limit && !step(index, &copier); index++)
        continue;
}

#endif

APART int flush(struct raw_copier *copier)
{
    if (IS_NULL(copier))
        return 0;
    struct raw_room *room = &copier->room;
    uint64_t length = room->length;
    PIN(length);
    if (length > sizeof room->data || room->has_failed || room->piece.index > PIECE_LIMIT ||
        !EMIT(copier, &room->piece, sizeof room->piece + length))
        room->has_failed = true;
    room->length = 0;
    room->piece.index++;
    return 0;
}

/* It has room for a page. */
INLINE struct raw_chunk *open_chunk(struct raw_copier *copier)
{
    if (copier->room.length > RAW_PIECE_FILL)
        flush(copier);
    uint64_t start = *(volatile uint64_t *)&copier->room.length;
    PIN(start);
    if (start > RAW_PIECE_FILL)
        return 0;
    PIN(start);
    return (struct raw_chunk *)(copier->room.data + start);
}

INLINE void close_chunk(struct raw_copier *copier, struct raw_chunk *chunk, uint32_t kind,
                        uint64_t address, uint64_t length)
{
    *chunk = (struct raw_chunk){address, 0, (uint32_t)length, kind};
    copier->room.length += sizeof *chunk + ((length + 7) & ~(uint64_t)7);
}

INLINE struct raw_chunk *copy_chunk(struct raw_copier *copier, uint32_t kind, uint64_t address,
                                    uint64_t length)
{
    struct raw_chunk *chunk = open_chunk(copier);
    PIN(length);
    if (!chunk || length > RAW_PAGE || !READ(copier, chunk + 1, length, address))
        return 0;
    close_chunk(copier, chunk, kind, address, length);
    return chunk;
}

/* From aligned bytes with room for RAW_HEAD_LIMIT. Unaligned, each byte would be loaded apart. */
INLINE uint64_t word_in(const void *bytes, int32_t offset)
{
    uint64_t place = (uint32_t)offset;
    PIN(place);
    typedef uint64_t word __attribute__((may_alias));
    return *(const word *)((const uint8_t *)bytes + (place & (RAW_HEAD_LIMIT - 8)));
}

/* A smaller field, in the low bits. */
INLINE uint32_t field_in(const void *bytes, int32_t offset)
{
    return (uint32_t)(word_in(bytes, offset) >> (uint32_t)offset % 8 * 8);
}

INLINE uint64_t word_at(struct raw_copier *copier, uint64_t base, int32_t offset)
{
    uint64_t *word = copier->room.tail;
    return READ(copier, word, sizeof *word, base + (uint32_t)offset) ? *word : 0;
}

/* An interrupt cannot bring a page in, so one that is absent must not cost us its neighbours. */
static int copy_page(uint32_t index, struct raw_copier **context)
{
    struct raw_copier *copier = *context;
    (void)index;
    struct raw_room *room = &copier->room;
    uint64_t start = room->cursor;
    uint64_t end = (start | (RAW_PAGE - 1)) + 1;
    room->cursor = end = end < room->end ? end : room->end;
    if (start >= end || room->has_failed)
        return 1;
    return copy_chunk(copier, (uint32_t)room->kind, start, end - start) || room->skips_holes ? 0
                                                                                             : 1;
}

APART int copy_range(struct raw_copier *copier, uint64_t address, uint64_t length)
{
    if (IS_NULL(copier))
        return 0;
    copier->room.cursor = address;
    copier->room.end = address + length;
    REPEAT(RANGE_PAGE_LIMIT, copy_page, copier);
    return 0;
}

INLINE uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * GOLDEN;
    return hash ^ hash >> 29;
}

/*
 * How far the object reaches. Characters that are not ASCII are taken for a byte each. It leaves
 * the object's head in the room.
 */
APART uint64_t string_size(struct raw_copier *copier, uint64_t object)
{
    if (IS_NULL(copier))
        return 0;
    const struct raw_layout *layout = &copier->order.layout;
    uint64_t *head = copier->room.string;
    uint64_t size = (uint32_t)layout->string_ascii_data;
    PIN(size);
    if (size > RAW_HEAD_LIMIT || !READ(copier, head, size, object))
        return 0;
    uint64_t length = word_in(head, layout->string_length);
    bool is_ascii = field_in(head, layout->string_state) & (uint32_t)layout->string_ascii;
    return (uint32_t)(is_ascii ? layout->string_ascii_data : layout->string_compact_data) + length;
}

APART uint64_t hash_string_end(struct raw_copier *copier, uint64_t object)
{
    if (IS_NULL(copier))
        return 0;
    uint64_t *tail = copier->room.tail;
    uint64_t size = string_size(copier, object);
    uint64_t length = size - (uint32_t)copier->order.layout.string_ascii_data;
    tail[0] = tail[1] = tail[2] = tail[3] = 0;
    PIN(length);
    if (length > sizeof copier->room.tail)
        length = sizeof copier->room.tail;
    PIN(length);
    if (!READ(copier, tail, length, object + size - length))
        return size;
    return mix(mix(mix(mix(size, tail[0]), tail[1]), tail[2]), tail[3]);
}

/*
 * An object's first bytes, with room for RAW_HEAD_LIMIT. Frames lie side by side, so one that is
 * near the last is read with its whole page. Code objects are often a few to a page, and then
 * that costs more than it saves.
 */
INLINE const uint64_t *view_object(struct raw_copier *copier, struct raw_window *window,
                                   uint64_t object, uint64_t size, bool reads_ahead)
{
    (void)copier;
    if (object % 8)
        return 0;
    uint64_t reach = reads_ahead ? 2 * (uint64_t)RAW_PAGE : 0;
    PIN(reach); /* Folded away, it leaves code that Linux 6.1 refuses. */
    bool is_near = object - window->last_object + RAW_PAGE < reach;
    uint64_t offset = object - window->address;
    window->last_object = object;
    if (offset >= window->length || size > window->length - offset) {
        offset = is_near ? object % RAW_PAGE : 0;
        uint64_t length = is_near && offset + size < RAW_PAGE ? RAW_PAGE : offset + size;
        window->address = object - offset;
        window->length = 0;
        PIN(length);
        if (length > sizeof window->words || !READ(copier, window->words, length, window->address))
            return 0;
        window->length = length;
    }
    PIN(offset);
    if (offset >= RAW_PAGE)
        return 0;
    PIN(offset);
    return window->words + offset / 8;
}

/* Without co_version, new code often has the very addresses that freed code had for its texts. */
APART uint64_t hash_contents(struct raw_copier *copier, uint64_t place)
{
    if (IS_NULL(copier))
        return 0;
    const struct raw_layout *layout = &copier->order.layout;
    struct raw_room *room = &copier->room;
    PIN(place);
    const uint64_t *head = room->codes.words + place % (RAW_PAGE / 8);
    uint64_t hash = mix(0, word_in(head, layout->code_line_table));
    hash = mix(hash, field_in(head, layout->code_first_line));
    hash = mix(hash, word_in(head, layout->object_size));
    uint64_t file = word_in(head, layout->code_file);
    if (file != room->last_file)
        room->last_file_hash = hash_string_end(copier, file);
    room->last_file = file;
    hash = mix(hash, hash_string_end(copier, word_in(head, layout->code_name)));
    return mix(hash, room->last_file_hash);
}

/* Each interpreter may number its code for itself, so the version does not stand alone. */
INLINE uint64_t identify(struct raw_copier *copier, uint64_t code)
{
    const struct raw_layout *layout = &copier->order.layout;
    struct raw_window *window = &copier->room.codes;
    const uint64_t *head = view_object(copier, window, code, (uint32_t)layout->code_size, false);
    if (!head)
        return 0;
    uint64_t version = layout->code_version < 0 ? 0 : field_in(head, layout->code_version);
    uint64_t hash = mix(code * GOLDEN, word_in(head, layout->code_name));
    hash = mix(hash, word_in(head, layout->code_file));
    return mix(hash, version ? version : hash_contents(copier, (code - window->address) / 8)) | 1;
}

INLINE int copy_text(struct raw_copier *copier, uint64_t object, uint64_t size)
{
    return copy_range(copier, object, size < TEXT_LIMIT ? size : TEXT_LIMIT);
}

INLINE int copy_string(struct raw_copier *copier, uint64_t object)
{
    const uint64_t widest = 4;
    uint64_t size = string_size(copier, object) + 1;
    const struct raw_layout *layout = &copier->order.layout;
    if (!(field_in(copier->room.string, layout->string_state) & (uint32_t)layout->string_ascii))
        size *= widest;
    return copy_text(copier, object, size > STRING_HEAD_SIZE ? size : STRING_HEAD_SIZE);
}

/* Unless they have been already. Import-time code is freed before anyone could read it. */
APART int copy_texts(struct raw_copier *copier, uint64_t code, uint64_t identity)
{
    uint64_t *seen = IS_NULL(copier) ? 0 : SEEN(copier);
    if (!seen)
        return 0;
    uint64_t key = mix(copier->order.edition, identity);
    uint64_t slot = key >> 32;
    PIN(slot);
    if (seen[slot % RAW_SEEN_SLOTS] == key)
        return 0;
    seen[slot % RAW_SEEN_SLOTS] = key;

    const struct raw_layout *layout = &copier->order.layout;
    const struct raw_chunk *head =
        copy_chunk(copier, RAW_MEMORY, code, (uint32_t)layout->code_size);
    if (!head)
        return 0;
    uint64_t file = word_in(head + 1, layout->code_file);
    uint64_t table = word_in(head + 1, layout->code_line_table);
    copy_string(copier, word_in(head + 1, layout->code_name));
    copy_string(copier, file);
    return copy_text(copier, table,
                     (uint32_t)layout->bytes_data + word_at(copier, table, layout->object_size) +
                         1);
}

/* While the generation stays, no code has been freed, so an address has the code that it had. */
INLINE void take_code(struct raw_copier *copier, struct raw_chunk *frame, uint64_t code,
                      bool is_leaf)
{
    struct raw_room *room = &copier->room;
    frame->identity = room->last_identity;
    if (code == room->last_code)
        return;
    uint64_t stamp = (room->era ^ code) * GOLDEN;
    struct raw_recent_code *recent = &room->recent[stamp >> (64 - RAW_RECENT_BITS)];
    uint64_t known = recent->stamp == stamp ? recent->identity : 0;
    /* The leaf may be half made or half gone, and point to code that has been freed. */
    bool is_lasting = room->generation && !is_leaf;
    uint64_t identity = known && is_lasting ? known : identify(copier, code);
    room->last_code = code;
    frame->identity = room->last_identity = identity;
    if (!identity || identity == known)
        return;
    if (is_lasting || !room->generation)
        *recent = (struct raw_recent_code){stamp, identity};
    copy_texts(copier, code, identity);
}

INLINE struct raw_chunk *copy_frame_head(struct raw_copier *copier, uint64_t address)
{
    const struct raw_layout *layout = &copier->order.layout;
    uint64_t size = (uint32_t)layout->frame_size;
    if (size > SMALL_FRAME_SIZE)
        return copy_chunk(copier, RAW_MEMORY, address, size);
    struct raw_chunk *chunk = open_chunk(copier);
    const uint64_t *head =
        chunk ? view_object(copier, &copier->room.frames, address, size, true) : 0;
    if (!head)
        return 0;
    __builtin_memcpy((uint64_t *)(chunk + 1), head, SMALL_FRAME_SIZE);
    close_chunk(copier, chunk, RAW_MEMORY, address, size);
    return chunk;
}

static int copy_frame(uint32_t index, struct raw_copier **context)
{
    struct raw_copier *copier = *context;
    const struct raw_layout *layout = &copier->order.layout;
    struct raw_room *room = &copier->room;
    /* A cycle comes back to the frame that was noted at the last power of two. */
    if (index && room->next == room->noted)
        room->next = 0;
    if (!(index & (index - 1)))
        room->noted = room->next;
    if (!room->next || room->has_failed)
        return 1;
    if (room->next == room->awaited)
        room->awaited = 0;
    struct raw_chunk *frame = copy_frame_head(copier, room->next);
    room->next = frame ? word_in(frame + 1, layout->frame_previous) : 0;
    if (!frame || (layout->frame_owner >= 0 &&
                   (uint8_t)field_in(frame + 1, layout->frame_owner) >= layout->first_shim_owner))
        return 0;

    take_code(copier, frame,
              word_in(frame + 1, layout->frame_code) & ~(uint64_t)layout->reference_tags, !index);
    return 0;
}

APART int copy_chain(struct raw_copier *copier)
{
    if (IS_NULL(copier))
        return 0;
    REPEAT(RAW_DEPTH_LIMIT, copy_frame, copier);
    return 0;
}

static int copy_cframe(uint32_t index, struct raw_copier **context)
{
    struct raw_copier *copier = *context;
    const struct raw_layout *layout = &copier->order.layout;
    struct raw_room *room = &copier->room;
    const struct raw_chunk *cframe = copy_chunk(copier, RAW_MEMORY, room->next, CFRAME_SIZE);
    if (cframe && index <= 1 && layout->thread_frame < 0)
        *(index ? &room->awaited : &room->leaf) = word_in(cframe + 1, layout->cframe_frame);
    if (!cframe || layout->cframe_link < 0 ||
        (index && !(layout->has_cframe_anchors && copier->order.stack_guess)))
        return 1;
    room->next = word_in(cframe + 1, layout->cframe_link);
    return room->next ? 0 : 1;
}

static int copy_state(uint32_t index, struct raw_copier **context)
{
    struct raw_copier *copier = *context;
    const struct raw_layout *layout = &copier->order.layout;
    struct raw_room *room = &copier->room;
    uint64_t place = index;
    PIN(place);
    uint64_t state = copier->order.states[place % RAW_STATE_LIMIT];
    uint64_t cframe = layout->thread_cframe < 0 ? 0 : word_at(copier, state, layout->thread_cframe);
    room->next = cframe;
    room->awaited = room->leaf = 0;
    if (cframe)
        REPEAT(RAW_DEPTH_LIMIT, copy_cframe, copier);
    room->next =
        layout->thread_frame >= 0 ? word_at(copier, state, layout->thread_frame) : room->leaf;
    copy_chain(copier);
    /* A chain that has missed the frame of the evaluator's caller began at one that was stale. */
    if (room->awaited && !room->next) {
        room->next = room->awaited;
        copy_chain(copier);
    }
    if (room->next)
        room->piece.flags |= RAW_TOO_DEEP;
    return 0;
}

static int copy_fixed_range(uint32_t index, struct raw_copier **context)
{
    struct raw_copier *copier = *context;
    uint64_t place = index;
    PIN(place);
    const struct raw_range *range = &copier->order.ranges[place % RAW_RANGE_LIMIT];
    copy_chunk(copier, RAW_MEMORY, range->address, range->length);
    return 0;
}

RAW_ENTRY int raw_begin(struct raw_copier *copier)
{
    struct raw_room *room = &copier->room;
    room->length = room->has_failed = room->last_code = room->last_identity = room->last_file = 0;
    room->piece.index = room->piece.flags = 0;
    room->frames.length = room->frames.last_object = 0;
    room->codes.length = room->codes.last_object = 0;
    return 0;
}

RAW_ENTRY int raw_copy_python(struct raw_copier *copier)
{
    copier->room.kind = RAW_MEMORY;
    copier->room.skips_holes = false;
    uint64_t counter = copier->order.code_generation;
    copier->room.generation = counter ? word_at(copier, counter, 0) : 0;
    copier->room.era = mix(mix(0, copier->order.edition), copier->room.generation);
    REPEAT(copier->order.range_count, copy_fixed_range, copier);
    REPEAT(copier->order.state_count, copy_state, copier);
    return 0;
}

/* Below a known top, a hole is a part of some large local array that was never touched. */
RAW_ENTRY int raw_copy_stack(struct raw_copier *copier, uint64_t stack_pointer)
{
    uint64_t top = copier->order.stack_top;
    uint64_t length = top > stack_pointer ? top - stack_pointer : copier->order.stack_guess;
    copier->room.kind = RAW_STACK;
    copier->room.skips_holes = true;
    copy_range(copier, stack_pointer - RAW_RED_ZONE, RAW_RED_ZONE);
    copier->room.skips_holes = top > stack_pointer;
    return copy_range(copier, stack_pointer, length < RAW_STACK_LIMIT ? length : RAW_STACK_LIMIT);
}

RAW_ENTRY int raw_finish(struct raw_copier *copier)
{
    copier->room.piece.flags |= RAW_LAST;
    return flush(copier);
}

#ifndef __BPF__
void raw_add(struct raw_copier *copier, enum raw_chunk_kind kind, uint64_t address,
             const void *bytes, uint64_t length)
{
    for (uint64_t done = 0, part = 0; done < length; done += part) {
        part = length - done < RAW_PAGE ? length - done : RAW_PAGE;
        struct raw_chunk *chunk = open_chunk(copier);
        if (!chunk)
            return;
        memcpy(chunk + 1, (const uint8_t *)bytes + done, part);
        close_chunk(copier, chunk, kind, address + done, part);
    }
}
#endif

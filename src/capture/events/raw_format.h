/*
 * What is to be copied of a thread at an event, and the copy. The BPF program reads this too.
 *
 * A copy is one or more pieces. Each is a `struct raw_piece` and then chunks, each of which is a
 * `struct raw_chunk` and its bytes, padded to a multiple of 8.
 */
#pragma once

#include <stdint.h>

enum {
    RAW_STATE_LIMIT = 8,
    RAW_RANGE_LIMIT = 32,
    RAW_DEPTH_LIMIT = 2048, /* Python frames. More would keep an interrupt too long. */
    RAW_KERNEL_DEPTH = 127,
    RAW_STACK_LIMIT = 256 << 10,
    RAW_RED_ZONE = 128, /* A function that calls nothing may use this much below the pointer. */
    RAW_PAGE = 4096,
    RAW_HEAD_LIMIT = 256,
    RAW_PIECE_FILL = 12 << 10, /* A piece ends with the chunk that takes it past this. */
    RAW_SYMBOL_SIZE = 512,
    RAW_SEEN_SLOTS = 1 << 15,
    RAW_RECENT_BITS = 8,
};

/* The part of struct python_layout that leads from a thread state to the texts of its code. */
struct raw_layout {
    int32_t thread_frame, thread_cframe, cframe_frame, cframe_link, has_cframe_anchors;
    int32_t frame_size, frame_previous, frame_code, frame_owner, first_shim_owner, reference_tags;
    int32_t code_size, code_name, code_file, code_line_table, code_first_line, code_version;
    int32_t object_size, bytes_data;
    int32_t string_length, string_state, string_ascii, string_ascii_data, string_compact_data;
};

struct raw_range {
    uint64_t address, length;
};

struct raw_order {
    /* A code object's texts are copied when it is first met under this number. */
    uint64_t edition;
    uint64_t stack_top;   /* Or 0. */
    uint32_t stack_guess; /* How much to copy where the top is not known. 0 asks for no C stack. */
    uint32_t wants_kernel;
    uint32_t state_count, range_count;
    uint64_t code_generation; /* Where the interpreter counts the code that it frees, or 0. */
    uint64_t states[RAW_STATE_LIMIT];
    struct raw_range ranges[RAW_RANGE_LIMIT];
    struct raw_layout layout;
};

struct raw_piece {
    uint64_t cookie; /* The engine's: whose event this is. */
    uint64_t time, period;
    uint32_t index, flags;
};

enum raw_piece_flag {
    RAW_LAST = 1 << 0,
    RAW_TOO_DEEP = 1 << 1,
    RAW_NO_PYTHON = 1 << 2, /* Its frames could not be had for the same moment. */
};

enum raw_chunk_kind {
    RAW_MEMORY,
    RAW_STACK,
    RAW_KERNEL,           /* Addresses, leaf first. */
    RAW_KERNEL_REGISTERS, /* The user's, as the kernel saves them. */
    RAW_PERF_REGISTERS,   /* The same, in perf's order. */
};

struct raw_chunk {
    uint64_t address;
    uint64_t identity; /* Of a frame: tells its code from any other that has had that address. */
    uint32_t length, kind;
};

/* Memory that was read in one go, for the sake of several objects that lie side by side. */
struct raw_window {
    uint64_t address, length;
    uint64_t last_object;
    uint64_t words[(RAW_PAGE + RAW_HEAD_LIMIT) / 8];
};

struct raw_recent_code {
    uint64_t stamp; /* A hash of its address and the era. */
    uint64_t identity;
};

/* Where a copy is put together. The kernel allows it 32 KiB, with the order. */
struct raw_room {
    uint64_t length; /* Of `data`. */
    uint64_t has_failed;
    uint64_t next, leaf, noted, awaited, cursor, end, kind, skips_holes;
    uint64_t last_code, last_identity, last_file, last_file_hash;
    uint64_t generation, era; /* The latter is a hash of that and the edition. */
    uint64_t string[RAW_HEAD_LIMIT / 8], tail[4];
    struct raw_window frames, codes;
    struct raw_recent_code recent[1 << RAW_RECENT_BITS]; /* Kept from copy to copy. */
    struct raw_piece piece;
    uint8_t data[RAW_PIECE_FILL + sizeof(struct raw_chunk) + RAW_PAGE];
};

/* A cookie of the `bpf` engine's: the index of the order, the event, and a serial. */
enum {
    RAW_COOKIE_EVENT_SHIFT = 16,
    RAW_COOKIE_SERIAL_SHIFT = 32,
    RAW_COOKIE_ONCE = 1 << 24,
};

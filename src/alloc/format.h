/*
 * What the library in the job and the recorder share.
 *
 * The recorder makes a folder with the file `settings` in it, and holds a lock on that file for as
 * long as it lives. Each program of the job adds a ring: a file that both sides map, so that what
 * was written outlives the writer. The program's mapping holds a lock on it, which therefore ends
 * with an exit, a kill or an exec.
 *
 * A ring holds records of 64-bit words. The first word has the kind in its low byte, and an operand
 * above that. The records describe a current thread and stack, and what was allocated there.
 */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

#define ALLOC_VARIABLE "SIDELIGHT_ALLOC" /* Names the folder to a library that is preloaded. */
#define ALLOC_HIDDEN_MARK "-" /* Before that name: the program is not to see our variables. */
#define ALLOC_LIBRARY_PREFIX "libsidelight-alloc"
#define ALLOC_SETTINGS_FILE "settings"
#define ALLOC_NO_ROOM_FILE "no-room" /* Left by a program that could not make its ring. */

/* The last byte is the version of all that is here. */
#define ALLOC_MAGIC UINT64_C(0x01636f6c6c616c73)

enum {
    ALLOC_KIND_BITS = 8,
    ALLOC_HITS_SHIFT = 56,
    ALLOC_FLAGS_SHIFT = 32,
    ALLOC_DEPTH_LIMIT = 4096,
    ALLOC_NATIVE_DEPTH_LIMIT = 1024,
    ALLOC_CODE_LIMIT = 384 << 10, /* Bytes in one ALLOC_CODE. */
    ALLOC_PYTHON_TABLE_SIZE = 1024,
    ALLOC_COMMAND_SIZE = 3072,
    ALLOC_HEADER_SIZE = 4096,
};

struct alloc_settings {
    uint64_t magic;
    uint64_t interval;   /* The mean of bytes between samples, or 0 to record everything. */
    uint64_t ring_words; /* A power of two. */
    uint32_t python_objects, native;
};

struct alloc_header {
    uint64_t magic;
    int32_t pid, parent; /* In the program's own PID namespace. */
    uint8_t mark[16];    /* AT_RANDOM */
    uint32_t command_length;
    char command[ALLOC_COMMAND_SIZE]; /* As in /proc/PID/cmdline. */

    /* Both count words, and never wrap. */
    _Alignas(128) _Atomic uint64_t written;
    _Atomic uint64_t lost;      /* Allocations and frees. */
    _Atomic uint32_t executing; /* The program is in a call of exec. */
    _Alignas(128) _Atomic uint64_t read;
};

_Static_assert(sizeof(struct alloc_header) <= ALLOC_HEADER_SIZE, "the words follow the header");

enum alloc_kind {
    /* Operand: the address. Then the size, and above ALLOC_HITS_SHIFT the number of intervals that
     * it stands for, or 0 if it stands for itself. */
    ALLOC_MALLOC = 1,
    ALLOC_CALLOC,
    ALLOC_REALLOC,
    ALLOC_ALIGNED,
    ALLOC_NEW,
    ALLOC_OBJECT,
    ALLOC_MMAP,
    ALLOC_MREMAP,

    /* Operand: the address. An unmap goes on with the length. */
    ALLOC_FREE,
    ALLOC_FREE_TEMPORARY,
    ALLOC_UNMAP,
    ALLOC_UNMAP_TEMPORARY,

    /* Operand: the thread's id. Then its pthread_t, and its Python interpreter or 0. */
    ALLOC_THREAD,
    /* Operand: from alloc_stack_operand. Then the frames that it adds, root first. */
    ALLOC_PYTHON_STACK,
    ALLOC_NATIVE_STACK,
    /* Operand: PY_VERSION_HEX. Then the address of _PyRuntime, and its first bytes. */
    ALLOC_PYTHON_RUNTIME,
    /* Operand: how many words follow. They are copies of a code object, which comes first, and of
     * its texts: each an address, a length, and bytes that are padded to a word. */
    ALLOC_CODE,
    /* The interpreter is finalising. What is alive now has leaked. */
    ALLOC_END,
};

/* The first `kept` frames, from the root, stay. A stack that is cut does not reach the root. */
static inline uint64_t alloc_stack_operand(size_t kept, size_t added, bool is_cut)
{
    return kept | added << 16 | (uint64_t)is_cut << 32;
}

struct alloc_python_frame {
    uint64_t code;
    uint64_t place;  /* A signed offset in the bytecode, and above that enum python_frame_flag. */
    uint64_t anchor; /* As in struct python_frame, with native frames. */
};

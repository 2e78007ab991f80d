/* Modules are found in /proc/self/maps, since the loader's list takes a lock. */
#include "alloc/native_stack.h"

#include <fcntl.h>

#include "alloc/pages.h"
#include "alloc/ring.h"
#include "runtime/native/eh_frame.h"
#include "runtime/native/loaded_image.h"
#include "runtime/native/unwinder.h"

enum {
    RULE_BITS = 12,
    WAYS = 2,
    MODULE_LIMIT = 128,
    ENTRY_LIMIT = 1 << 20, /* As in eh_frame.c. */
    FRAME_WORDS = sizeof(struct native_frame) / sizeof(uint64_t),
};

struct region {
    uint64_t start, end;
    uint64_t base; /* Where the file's first page is. */
};

struct stack {
    size_t first, count; /* The frames before `first` are ours. */
    bool is_cut;
    struct native_frame frames[ALLOC_NATIVE_DEPTH_LIMIT]; /* Leaf first. */
};

static struct stack stacks[2];
static struct stack *written = &stacks[0], *walked = &stacks[1];
static struct region modules[MODULE_LIMIT];
static size_t modules_found;
static struct known_rule {
    uint64_t address;
    bool exists;
    struct unwind_rule rule;
} rules[1 << RULE_BITS][WAYS];
static _Thread_local struct region thread_stack;

/* The linker marks our own extent. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

/* These stand in for base/buffer.c, which allocates. eh_frame.c needs room for one entry. */
void buffer_truncate(struct buffer *buffer, size_t length)
{
    buffer->length = length;
}

char *buffer_extend(struct buffer *buffer, size_t length)
{
    static char room[ENTRY_LIMIT];
    *buffer = (struct buffer){room, length, sizeof room};
    return room;
}

void native_stack_reset(void)
{
    written = &stacks[0];
    walked = &stacks[1];
    written->first = written->count = written->is_cut = 0;
}

/* A line begins "START-END PERMISSIONS OFFSET ". */
struct maps_parser {
    uint64_t fields[4];
    size_t field;
    struct region region;
};

static bool ends_line_around(struct maps_parser *parser, char character, uint64_t address)
{
    enum {
        START,
        END,
        PERMISSIONS,
        OFFSET,
        FIELDS
    };
    uint64_t *fields = parser->fields;
    if (character == '\n') {
        parser->region = (struct region){fields[START], fields[END],
                                         fields[OFFSET] ? parser->region.base : fields[START]};
        memset(fields, 0, sizeof parser->fields);
        parser->field = START;
        return address >= parser->region.start && address < parser->region.end;
    }
    if (character == ' ' || (character == '-' && parser->field == START))
        parser->field++;
    else if (parser->field < FIELDS)
        fields[parser->field] =
            fields[parser->field] << 4 | (uint8_t)(character - (character > '9' ? 'a' - 10 : '0'));
    return false;
}

static struct region find_region(uint64_t address)
{
    static char text[4096];
    struct maps_parser parser = {0};
    bool is_found = false;
    long file = syscall(SYS_openat, AT_FDCWD, "/proc/self/maps", O_RDONLY | O_CLOEXEC);
    for (long size = 0; !is_found && (size = syscall(SYS_read, file, text, sizeof text)) > 0;)
        for (long i = 0; i < size && !is_found; i++)
            is_found = ends_line_around(&parser, text[i], address);
    if (file >= 0)
        syscall(SYS_close, file);
    return is_found ? parser.region : (struct region){0};
}

static bool build_in(const struct region *module, uint64_t address, struct unwind_rule *rule)
{
    struct loaded_image image;
    struct function_extent function;
    return address >= module->start && address < module->end &&
           loaded_image_init(&image, &pages_memory, module->base) && image.unwind_index &&
           eh_frame_find_rule(&pages_memory, &(struct eh_frame){image.unwind_index}, address,
                              &(struct buffer){0}, rule, &function);
}

static bool build_rule(uint64_t address, struct unwind_rule *rule)
{
    /* The loader unmaps a library without a call that we see. */
    pages_forget(0, UINT64_MAX);
    for (size_t i = 0; i < MIN(modules_found, MODULE_LIMIT); i++)
        if (build_in(&modules[i], address, rule))
            return true;
    struct region module = find_region(address);
    if (!build_in(&module, address, rule))
        return false;
    modules[modules_found++ % MODULE_LIMIT] = module;
    return true;
}

static const struct unwind_rule *find_rule(void *context, struct rule_request request)
{
    (void)context;
    static unsigned turn;
    if (request.by_stack_pointer)
        return NULL;
    uint64_t address = request.pc - !request.is_interrupted;
    struct known_rule *set = rules[address * 0x9e3779b97f4a7c15U >> (64 - RULE_BITS)];
    struct known_rule *known = set;
    while (known < set + WAYS && known->address && known->address != address)
        known++;
    if (known == set + WAYS)
        known = &set[turn++ % WAYS];
    if (known->address != address) {
        known->address = UINT64_MAX; /* A fork may come while it is half built. */
        known->exists = build_rule(address, &known->rule);
        known->address = address;
    }
    return known->exists ? &known->rule : NULL;
}

INLINE struct registers registers_here(void)
{
    uint64_t pc = 0;
    uint64_t values[3];
#if defined(__x86_64__)
    static const size_t numbers[] = {REGISTER_SP, 6, 3};
    __asm__ volatile("mov %%rsp, %1; mov %%rbp, %2; mov %%rbx, %3; lea 0(%%rip), %0"
                     : "=a"(pc), "=m"(values[0]), "=m"(values[1]), "=m"(values[2]));
#else
    static const size_t numbers[] = {REGISTER_SP, 29, 30};
    __asm__ volatile("mov %0, sp; str %0, %1; str x29, %2; str x30, %3; adr %0, ."
                     : "=&r"(pc), "=m"(values[0]), "=m"(values[1]), "=m"(values[2]));
#endif
    struct registers registers = {pc};
    for (size_t i = 0; i < ARRAY_LENGTH(numbers); i++)
        registers_set(&registers, numbers[i], values[i]);
    return registers;
}

static __attribute__((noinline)) void walk(void)
{
    struct unwinding found = {registers_here(), true, walked->frames,
                              .room = ALLOC_NATIVE_DEPTH_LIMIT};
    uint64_t bottom = found.registers.values[REGISTER_SP];
    if (bottom < thread_stack.start || bottom >= thread_stack.end)
        thread_stack = find_region(bottom);
    struct unwinder unwinder = {bottom,
                                (const uint8_t *)bottom,
                                thread_stack.end ? thread_stack.end - bottom : 0,
                                {NULL, find_rule}};
    walked->is_cut = unwind(&unwinder, &found) != UNWIND_ROOT;
    walked->count = found.count;
    walked->first = 0;
    while (walked->first < walked->count &&
           walked->frames[walked->first].address - (uint64_t)__ehdr_start <
               (uint64_t)__etext - (uint64_t)__ehdr_start)
        walked->first++;
}

bool native_stack_write(void)
{
    walk();
    size_t depth = walked->count - walked->first;
    size_t former_depth = written->count - written->first;
    size_t kept = 0;
    while (kept < MIN(depth, former_depth) &&
           memcmp(&walked->frames[walked->count - 1 - kept],
                  &written->frames[written->count - 1 - kept], sizeof *walked->frames) == 0)
        kept++;
    if (kept == depth && kept == former_depth && walked->is_cut == written->is_cut)
        return true;
    if (!ring_reserve(1 + (depth - kept) * FRAME_WORDS, false))
        return false;
    ring_begin(ALLOC_NATIVE_STACK, alloc_stack_operand(kept, depth - kept, walked->is_cut));
    for (size_t i = walked->count - kept; i-- > walked->first;)
        ring_put_bytes(&walked->frames[i], sizeof *walked->frames);
    struct stack *former = written;
    written = walked;
    walked = former;
    return true;
}

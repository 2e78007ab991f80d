/* Hooks in front of PyMem_Malloc and PyObject_Malloc, whose small blocks never come to malloc. */
#include "alloc/images.h"
#include "alloc/python.h"
#include "alloc/tracker.h"

/* PyMemAllocatorEx */
struct allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*resize)(void *context, void *block, size_t size);
    void (*release)(void *context, void *block);
};

enum domain {
    DOMAIN_MEMORY = 1,
    DOMAIN_OBJECT,
    DOMAINS
};

static struct allocator former[DOMAINS];
static bool is_hooked[DOMAINS];
static void (*get_allocator)(enum domain domain, struct allocator *allocator);
static void (*set_allocator)(enum domain domain, struct allocator *allocator);

static __attribute__((noinline)) void release_tracked(void *context, void *block,
                                                      enum domain domain)
{
    tracker_free(block);
    former[domain].release(context, block);
}

/* The context stays the former allocator's, so a thread that sees half of the change is safe. */
#define DEFINE_HOOKS(domain)                                                                       \
    static void *allocate_##domain(void *context, size_t size)                                     \
    {                                                                                              \
        return TRACKED_CALL(former[domain].allocate(context, size), size, ALLOC_OBJECT);           \
    }                                                                                              \
    static void *allocate_zeroed_##domain(void *context, size_t count, size_t size)                \
    {                                                                                              \
        return TRACKED_CALL(former[domain].allocate_zeroed(context, count, size), count * size,    \
                            ALLOC_OBJECT);                                                         \
    }                                                                                              \
    static void *resize_##domain(void *context, void *block, size_t size)                          \
    {                                                                                              \
        if (tracked_may_have(block))                                                               \
            tracker_free(block);                                                                   \
        return TRACKED_CALL(former[domain].resize(context, block, size), size, ALLOC_OBJECT);      \
    }                                                                                              \
    static void release_##domain(void *context, void *block)                                       \
    {                                                                                              \
        if (tracked_may_have(block))                                                               \
            release_tracked(context, block, domain);                                               \
        else                                                                                       \
            former[domain].release(context, block);                                                \
    }

DEFINE_HOOKS(DOMAIN_MEMORY)
DEFINE_HOOKS(DOMAIN_OBJECT)

#define HOOKS(domain)                                                                              \
    [domain] = {NULL, allocate_##domain, allocate_zeroed_##domain, resize_##domain,                \
                release_##domain}

static const struct allocator hooks[DOMAINS] = {HOOKS(DOMAIN_MEMORY), HOOKS(DOMAIN_OBJECT)};

void python_objects_prepare(void)
{
    get_allocator = images_find("PyMem_GetAllocator");
    set_allocator = images_find("PyMem_SetAllocator");
}

void python_objects_hook(void)
{
    for (enum domain domain = DOMAIN_MEMORY; domain < DOMAINS; domain++) {
        if (is_hooked[domain] || !get_allocator || !set_allocator)
            continue;
        get_allocator(domain, &former[domain]);
        struct allocator ours = hooks[domain];
        ours.context = former[domain].context;
        set_allocator(domain, &ours);
        is_hooked[domain] = true;
    }
}

void python_objects_unhook(void)
{
    for (enum domain domain = DOMAIN_MEMORY; domain < DOMAINS; domain++) {
        struct allocator present = {0};
        if (is_hooked[domain])
            get_allocator(domain, &present);
        if (present.allocate != hooks[domain].allocate)
            continue;
        set_allocator(domain, &former[domain]);
        is_hooked[domain] = false;
    }
}

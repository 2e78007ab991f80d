/* C++'s new and delete, as jemalloc and tcmalloc define them. */
#include "alloc/hooks.h"
#include "alloc/tracker.h"

/* Any of them takes at most these, in registers, so one form serves all. */
typedef void *operator_new(size_t size, uintptr_t second, uintptr_t third);
typedef void operator_delete(void *block, uintptr_t second, uintptr_t third);

static const char nothrow;

/* An exception would skip the end of TRACKED_CALL, so the form that throws is the second try. */
#define DEFINE_NEW(name, ...)                                                                      \
    static operator_new *real_##name, *real_##name##RKSt9nothrow_t;                                \
    static void *hook_##name##RKSt9nothrow_t(size_t size, uintptr_t second, uintptr_t third)       \
    {                                                                                              \
        return TRACKED_CALL(real_##name##RKSt9nothrow_t(size, second, third), size, ALLOC_NEW);    \
    }                                                                                              \
    static void *hook_##name(size_t size, uintptr_t alignment, uintptr_t unused)                   \
    {                                                                                              \
        void *block =                                                                              \
            real_##name##RKSt9nothrow_t ? hook_##name##RKSt9nothrow_t(size, __VA_ARGS__) : NULL;   \
        return block ? block : real_##name(size, alignment, unused);                               \
    }

#define DEFINE_DELETE(name)                                                                        \
    static operator_delete *real_##name;                                                           \
    static void hook_##name(void *block, uintptr_t second, uintptr_t third)                        \
    {                                                                                              \
        if (tracked_may_have(block))                                                               \
            tracker_free(block);                                                                   \
        real_##name(block, second, third);                                                         \
    }

#define EACH_DELETE(ACT, prefix)                                                                   \
    ACT(prefix)                                                                                    \
    ACT(prefix##m)                                                                                 \
    ACT(prefix##RKSt9nothrow_t)                                                                    \
    ACT(prefix##St11align_val_t)                                                                   \
    ACT(prefix##mSt11align_val_t)                                                                  \
    ACT(prefix##St11align_val_tRKSt9nothrow_t)

DEFINE_NEW(_Znwm, (uintptr_t)&nothrow, 0)
DEFINE_NEW(_Znam, (uintptr_t)&nothrow, 0)
DEFINE_NEW(_ZnwmSt11align_val_t, alignment, (uintptr_t)&nothrow)
DEFINE_NEW(_ZnamSt11align_val_t, alignment, (uintptr_t)&nothrow)
EACH_DELETE(DEFINE_DELETE, _ZdlPv)
EACH_DELETE(DEFINE_DELETE, _ZdaPv)

#define LIST(name) HOOK(name),
#define LIST_NEW(name) HOOK(name), HOOK(name##RKSt9nothrow_t)

const struct hook new_hooks[] = {
    LIST_NEW(_Znwm),
    LIST_NEW(_Znam),
    LIST_NEW(_ZnwmSt11align_val_t),
    LIST_NEW(_ZnamSt11align_val_t),
    EACH_DELETE(LIST, _ZdlPv) EACH_DELETE(LIST, _ZdaPv){NULL},
};

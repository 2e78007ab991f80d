#include "runtime/jvm/unloading.h"

#include "base/clock.h"

enum {
    COUNTER_LIMIT = 1024,
    INT = sizeof(int32_t),
};

/* Among those that jstat shows. There are none with -XX:-UsePerfData. */
static uint64_t find_counter(const struct jvm_runtime *runtime, const char *wanted)
{
    const struct jvm_layout *layout = &runtime->layout;
    const struct memory *memory = runtime->memory;
    uint64_t start = memory_pointer(memory, layout->counters);
    uint64_t entry = start + memory_field(memory, start + layout->counters_first, INT);
    uint64_t count = memory_field(memory, start + layout->counters_count, INT);
    for (size_t i = 0; i < MIN(count, COUNTER_LIMIT); i++) {
        char name[32];
        memory_string(memory, entry + memory_field(memory, entry + layout->counter_name, INT), name,
                      sizeof name);
        if (strcmp(name, wanted) == 0)
            return entry + memory_field(memory, entry + layout->counter_value, INT);
        entry += memory_field(memory, entry + layout->counter_size, INT);
    }
    return 0;
}

void jvm_unloading_init(struct jvm_unloading *unloading, const struct jvm_runtime *runtime)
{
    const struct jvm_layout *layout = &runtime->layout;
    uint64_t collections = memory_pointer(runtime->memory, layout->heap) + layout->heap_collections;
    uint64_t classes = find_counter(runtime, "java.cls.unloadedClasses");
    /* It takes a collection to unload a class. */
    *unloading =
        (struct jvm_unloading){runtime->memory, collections, classes ? classes : collections};
    jvm_unloading_look(unloading);
}

void jvm_unloading_look(struct jvm_unloading *unloading)
{
    uint32_t collections = unloading->collections;
    uint32_t classes = unloading->classes;
    struct memory_range ranges[] = {{unloading->classes_address, INT, &classes},
                                    {unloading->collections_address, INT, &collections}};
    memory_gather(unloading->memory, ranges, ARRAY_LENGTH(ranges));
    uint64_t now = clock_now();
    if (classes != unloading->classes)
        unloading->last_unloading = now;
    if (collections != unloading->collections) {
        bool is_one = collections - unloading->collections == 1;
        unloading->collection_before = is_one ? unloading->last_collection : now;
        unloading->last_collection = now;
    }
    unloading->collections = collections;
    unloading->classes = classes;
}

bool jvm_unloading_since(const struct jvm_unloading *unloading, uint64_t time)
{
    return unloading->last_unloading > time;
}

bool jvm_unloading_twice_since(const struct jvm_unloading *unloading, uint64_t time)
{
    return unloading->last_unloading > time && unloading->collection_before > time;
}

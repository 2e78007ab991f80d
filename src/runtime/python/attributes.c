#include "runtime/python/attributes.h"

enum {
    BASE_LIMIT = 32,
    MEMBER_LIMIT = 256,
    MEMBER_NAME_SIZE = 32,
    MEMBER_OBJECT = 16, /* Py_T_OBJECT_EX */
};

/* PyMemberDef, which is part of the stable ABI. */
struct member {
    uint64_t name;
    int32_t type;
    int64_t offset;
    int32_t flags;
    uint64_t doc;
};

/*
 * From 3.11 an instance gets a dict only when something asks for it. Until then it has bare values:
 * behind a pointer of their own in 3.11, behind the dict's pointer in 3.12, and at the end of the
 * object since.
 */
static bool open_managed(const struct python_objects *objects, uint64_t object, uint64_t type,
                         struct python_dict *dict)
{
    const struct python_layout *layout = &objects->runtime.layout;
    uint64_t pointer = python_pointer(objects, object - layout->managed_dict_before, 0);
    uint64_t values = 0;
    if (pointer & 1) {
        values = pointer + 1;
    } else if (pointer) {
        return python_dict_open(objects, pointer, dict);
    } else if (layout->managed_values_before >= 0) {
        values = python_pointer(objects, object - layout->managed_values_before, 0);
    } else if (python_type_flags(objects, type) & PYTHON_TYPE_INLINE_VALUES) {
        values = object + python_field(objects, type, layout->type_basic_size, 8);
        if (!python_field(objects, values, layout->values_valid, 1))
            return false;
    }
    uint64_t keys = python_pointer(objects, type, layout->type_shared_keys);
    return python_dict_open_split(objects, keys, values, dict);
}

static bool open_attributes(const struct python_objects *objects, uint64_t object, uint64_t type,
                            struct python_dict *dict)
{
    const struct python_layout *layout = &objects->runtime.layout;
    if (layout->managed_dict_before >= 0 &&
        python_type_flags(objects, type) & PYTHON_TYPE_MANAGED_DICT)
        return open_managed(objects, object, type, dict);
    int64_t offset = (int64_t)python_field(objects, type, layout->type_dict_offset, 8);
    return offset > 0 && python_dict_open(objects, python_pointer(objects, object, offset), dict);
}

static int64_t slot_offset(const struct python_objects *objects, uint64_t type, const char *name)
{
    const struct python_runtime *runtime = &objects->runtime;
    for (size_t depth = 0; type && depth < BASE_LIMIT; depth++) {
        uint64_t members = python_pointer(objects, type, runtime->layout.type_members);
        for (size_t i = 0; members && i < MEMBER_LIMIT; i++) {
            struct member member;
            char found[MEMBER_NAME_SIZE];
            if (!memory_read(runtime->memory, members + i * sizeof member, &member,
                             sizeof member) ||
                !member.name)
                break;
            memory_string(runtime->memory, member.name, found, sizeof found);
            if (member.type == MEMBER_OBJECT && strcmp(found, name) == 0)
                return member.offset;
        }
        type = python_pointer(objects, type, runtime->layout.type_base);
    }
    return -1;
}

bool python_attribute_find(const struct python_objects *objects, uint64_t object,
                           struct python_key *name, struct python_entry *entry)
{
    uint64_t type = python_type_of(objects, object);
    struct python_dict dict;
    if (open_attributes(objects, object, type, &dict) &&
        python_dict_find(objects, &dict, name, entry))
        return true;
    int64_t offset = slot_offset(objects, type, name->text);
    *entry = (struct python_entry){0, python_pointer(objects, object, offset), object + offset};
    return entry->value;
}

uint64_t python_attribute(const struct python_objects *objects, uint64_t object,
                          struct python_key *name)
{
    struct python_entry entry;
    return python_attribute_find(objects, object, name, &entry) ? entry.value : 0;
}

uint64_t python_module(const struct python_objects *objects, uint64_t interpreter,
                       struct python_key *name)
{
    int32_t modules = objects->runtime.layout.interpreter_modules;
    return python_dict_get(objects, python_pointer(objects, interpreter, modules), name);
}

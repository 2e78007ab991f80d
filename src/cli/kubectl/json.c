#include "cli/kubectl/json.h"

#include "base/vector.h"

static yajl_val member(yajl_val object, const char *key, size_t length)
{
    for (size_t i = 0; YAJL_IS_OBJECT(object) && i < object->u.object.len; i++)
        if (strncmp(object->u.object.keys[i], key, length) == 0 &&
            !object->u.object.keys[i][length])
            return object->u.object.values[i];
    return NULL;
}

yajl_val tree_at(yajl_val tree, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, " ");
        tree = member(tree, path, length);
        path += length + (path[length] == ' ');
    }
    return tree;
}

const char *tree_string(yajl_val tree, const char *path)
{
    yajl_val value = tree_at(tree, path);
    return YAJL_GET_STRING(value);
}

bool tree_is_true(yajl_val tree, const char *path)
{
    yajl_val value = tree_at(tree, path);
    return YAJL_IS_TRUE(value);
}

int64_t tree_integer(yajl_val tree, const char *path)
{
    yajl_val value = tree_at(tree, path);
    return YAJL_IS_INTEGER(value) ? YAJL_GET_INTEGER(value) : -1;
}

yajl_val tree_item(yajl_val array, size_t index)
{
    return YAJL_IS_ARRAY(array) && index < array->u.array.len ? array->u.array.values[index] : NULL;
}

yajl_val tree_named(yajl_val tree, const char *path, const char *name)
{
    yajl_val array = tree_at(tree, path);
    for (size_t i = 0; tree_item(array, i); i++) {
        const char *found = tree_string(tree_item(array, i), "name");
        if (found && strcmp(found, name) == 0)
            return tree_item(array, i);
    }
    return NULL;
}

static bool is_alike(yajl_val tree, yajl_val wanted)
{
    if (!tree || tree->type != wanted->type)
        return false;
    return YAJL_IS_STRING(wanted)   ? strcmp(tree->u.string, wanted->u.string) == 0
           : YAJL_IS_NUMBER(wanted) ? strcmp(tree->u.number.r, wanted->u.number.r) == 0
           : YAJL_IS_ARRAY(wanted)  ? tree->u.array.len == wanted->u.array.len
                                    : true;
}

bool tree_holds(yajl_val tree, yajl_val wanted)
{
    struct pair {
        yajl_val tree, wanted;
    };
    VECTOR(struct pair) pending = {0};
    VECTOR_PUSH(&pending, (struct pair){tree, wanted});
    bool holds = wanted != NULL;
    while (holds && pending.count) {
        struct pair next = pending.items[--pending.count];
        holds = is_alike(next.tree, next.wanted);
        for (size_t i = 0; tree_item(next.wanted, i); i++)
            VECTOR_PUSH(&pending,
                        (struct pair){tree_item(next.tree, i), tree_item(next.wanted, i)});
        for (size_t i = 0; YAJL_IS_OBJECT(next.wanted) && i < next.wanted->u.object.len; i++) {
            const char *key = next.wanted->u.object.keys[i];
            VECTOR_PUSH(&pending, (struct pair){member(next.tree, key, strlen(key)),
                                                next.wanted->u.object.values[i]});
        }
    }
    VECTOR_DEINIT(&pending);
    return holds;
}

/* The parts of a securityContext are objects of strings and of lists of strings. */
void tree_copy(struct json_writer *json, yajl_val tree, const char *key)
{
    yajl_val object = tree_at(tree, key);
    if (!YAJL_IS_OBJECT(object))
        return;
    json_begin_object(json_key(json, key));
    for (size_t i = 0; i < object->u.object.len; i++) {
        yajl_val value = object->u.object.values[i];
        json_key(json, object->u.object.keys[i]);
        if (!YAJL_IS_ARRAY(value)) {
            json_string(json, YAJL_GET_STRING(value));
            continue;
        }
        json_begin_array(json);
        for (size_t j = 0; tree_item(value, j); j++)
            json_string(json, tree_string(tree_item(value, j), ""));
        json_end_array(json);
    }
    json_end_object(json);
}

void tree_destroy(yajl_val *tree)
{
    yajl_tree_free(*tree);
    *tree = NULL;
}

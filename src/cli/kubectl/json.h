/* Reads what kubectl prints. A part that is missing, or of another type, is NULL or empty. */
#pragma once

#include <yajl/yajl_tree.h>

#include "formats/json_writer.h"

/* `path` is keys with a space between them, since keys may have dots and slashes. */
yajl_val tree_at(yajl_val tree, const char *path);
const char *tree_string(yajl_val tree, const char *path);
bool tree_is_true(yajl_val tree, const char *path);

/* -1 if there is none. */
int64_t tree_integer(yajl_val tree, const char *path);

/* The array's item at `index`, or NULL. */
yajl_val tree_item(yajl_val array, size_t index);

/* The item of the array at `path` whose "name" is `name`. */
yajl_val tree_named(yajl_val tree, const char *path, const char *name);

/* Whether `tree` has all that `wanted` has. Arrays must be equally long. */
bool tree_holds(yajl_val tree, yajl_val wanted);

/* Writes a key with the part of that name, if there is one. */
void tree_copy(struct json_writer *json, yajl_val tree, const char *key);

void tree_destroy(yajl_val *tree);

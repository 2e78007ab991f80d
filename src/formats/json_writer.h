/*
 * Writes JSON as it goes, laid out as serde_json does. A failure to write shows in ferror().
 *
 *     struct json_writer json = {.stream = stdout, .pretty = true};
 *     json_begin_object(&json);
 *     json_integer(json_key(&json, "pid"), 42);
 *     json_end_object(&json);
 *
 * A newline follows the outermost array or object.
 */
#pragma once

#include "base/common.h"

struct json_writer {
    FILE *stream;
    bool pretty;    /* One value a line, indented by two spaces. */
    bool in_markup; /* Escape <, > and &, so that the text can stand in a script element. */

    unsigned depth;
    bool has_values; /* In the innermost array or object. */
    bool after_key;
};

void json_begin_object(struct json_writer *json);
void json_end_object(struct json_writer *json);
void json_begin_array(struct json_writer *json);
void json_end_array(struct json_writer *json);

/* Returns `json`, for the value that must follow. */
struct json_writer *json_key(struct json_writer *json, const char *key);

/* NULL is null. Invalid UTF-8 is repaired, and what a terminal would obey is escaped. */
void json_string(struct json_writer *json, const char *text);
void json_integer(struct json_writer *json, int64_t value);
void json_unsigned(struct json_writer *json, uint64_t value);

/* The fewest digits that read back as `value`, with ".0" if it is whole; null if not finite. */
void json_number(struct json_writer *json, double value);
void json_boolean(struct json_writer *json, bool value);
void json_null(struct json_writer *json);

/* A value that is JSON already. */
void json_verbatim(struct json_writer *json, const char *text, size_t length);

/* What json_number writes, for a number that is written many times. Returns the length. */
enum {
    JSON_NUMBER_SIZE = 32
};
size_t json_format_number(char text[static JSON_NUMBER_SIZE], double value);

#include "formats/json_writer.h"

#include <float.h>
#include <math.h>
#include <utf8proc.h>

static void put(struct json_writer *json, char byte)
{
    putc_unlocked(byte, json->stream);
}

static void break_line(struct json_writer *json)
{
    if (json->pretty)
        fprintf(json->stream, "\n%*s", 2 * (int)json->depth, "");
}

static void begin_value(struct json_writer *json)
{
    if (!json->after_key && json->depth) {
        if (json->has_values)
            put(json, ',');
        break_line(json);
    }
    json->after_key = false;
    json->has_values = true;
}

static void begin(struct json_writer *json, char bracket)
{
    begin_value(json);
    put(json, bracket);
    json->depth++;
    json->has_values = false;
}

static void end(struct json_writer *json, char bracket)
{
    json->depth--;
    if (json->has_values)
        break_line(json);
    put(json, bracket);
    json->has_values = true;
    if (!json->depth)
        put(json, '\n');
}

void json_begin_object(struct json_writer *json)
{
    begin(json, '{');
}

void json_end_object(struct json_writer *json)
{
    end(json, '}');
}

void json_begin_array(struct json_writer *json)
{
    begin(json, '[');
}

void json_end_array(struct json_writer *json)
{
    end(json, ']');
}

struct json_writer *json_key(struct json_writer *json, const char *key)
{
    json_string(json, key);
    fputs_unlocked(json->pretty ? ": " : ":", json->stream);
    json->after_key = true;
    return json;
}

static bool needs_escape(const struct json_writer *json, int32_t code_point)
{
    if (code_point == '<' || code_point == '>' || code_point == '&')
        return json->in_markup;
    return code_point < 0x20 || code_point == '"' || code_point == '\\' ||
           (code_point >= 0x7f && code_point < 0xa0) ||
           (code_point >= 0x2028 && code_point <= 0x202e) ||
           (code_point >= 0x2066 && code_point <= 0x2069) || code_point == 0xfffe ||
           code_point == 0xffff;
}

static void put_escape(struct json_writer *json, int32_t code_point)
{
    static const char plain[] = "\"\\\b\f\n\r\t";
    static const char letters[] = "\"\\bfnrt";
    const char *found = code_point < 0x80 ? strchr(plain, code_point) : NULL;
    if (found)
        fprintf(json->stream, "\\%c", letters[found - plain]);
    else
        fprintf(json->stream, "\\u%04x", (unsigned)code_point);
}

void json_string(struct json_writer *json, const char *text)
{
    if (!text) {
        json_null(json);
        return;
    }
    begin_value(json);
    put(json, '"');
    for (const char *end_of_text = text + strlen(text); text < end_of_text;) {
        int32_t code_point = (uint8_t)*text;
        ssize_t used = code_point < 0x80 ? 1
                                         : utf8proc_iterate((const uint8_t *)text,
                                                            end_of_text - text, &code_point);
        if (used <= 0)
            fputs_unlocked("\uFFFD", json->stream);
        else if (needs_escape(json, code_point))
            put_escape(json, code_point);
        else
            for (ssize_t i = 0; i < used; i++)
                put(json, text[i]);
        text += MAX(used, 1);
    }
    put(json, '"');
}

void json_verbatim(struct json_writer *json, const char *text, size_t length)
{
    begin_value(json);
    fwrite_unlocked(text, 1, length, json->stream);
}

static void put_integer(struct json_writer *json, bool negative, uint64_t magnitude)
{
    char text[24];
    size_t start = sizeof text;
    do {
        text[--start] = (char)('0' + magnitude % 10);
    } while (magnitude /= 10);
    if (negative)
        text[--start] = '-';
    json_verbatim(json, text + start, sizeof text - start);
}

void json_integer(struct json_writer *json, int64_t value)
{
    put_integer(json, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value);
}

void json_unsigned(struct json_writer *json, uint64_t value)
{
    put_integer(json, false, value);
}

size_t json_format_number(char text[static JSON_NUMBER_SIZE], double value)
{
    if (!isfinite(value))
        return (size_t)snprintf(text, JSON_NUMBER_SIZE, "null");
    int length = 0;
    for (int digits = DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
        length = snprintf(text, JSON_NUMBER_SIZE, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    if (!strpbrk(text, ".e"))
        length += snprintf(text + length, (size_t)(JSON_NUMBER_SIZE - length), ".0");
    return (size_t)length;
}

void json_number(struct json_writer *json, double value)
{
    char text[JSON_NUMBER_SIZE];
    json_verbatim(json, text, json_format_number(text, value));
}

void json_boolean(struct json_writer *json, bool value)
{
    json_verbatim(json, value ? "true" : "false", value ? strlen("true") : strlen("false"));
}

void json_null(struct json_writer *json)
{
    json_verbatim(json, "null", strlen("null"));
}

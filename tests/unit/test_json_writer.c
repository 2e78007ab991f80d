#include <math.h>

#include "base/scope.h"
#include "formats/json_writer.h"
#include "unit.h"

static void check_document(struct json_writer json, const char *expected)
{
    SCOPED_FREE char *text = NULL;
    size_t length = 0;
    json.stream = open_memstream(&text, &length);
    json_begin_object(&json);
    json_begin_array(json_key(&json, "a"));
    json_integer(&json, INT64_MIN);
    json_begin_array(&json);
    json_end_array(&json);
    json_boolean(&json, false);
    json_string(&json, NULL);
    json_end_array(&json);
    json_string(json_key(&json, "b"), "<\"\n\x1b\xffé");
    json_end_object(&json);
    fclose(json.stream);
    assert_string_equal(text, expected);
}

TEST(compact)
{
    check_document((struct json_writer){.in_markup = true},
                   "{\"a\":[-9223372036854775808,[],false,null],"
                   "\"b\":\"\\u003c\\\"\\n\\u001b\uFFFDé\"}\n");
}

TEST(pretty)
{
    const char *expected = "{\n"
                           "  \"a\": [\n"
                           "    -9223372036854775808,\n"
                           "    [],\n"
                           "    false,\n"
                           "    null\n"
                           "  ],\n"
                           "  \"b\": \"<\\\"\\n\\u001b\uFFFDé\"\n"
                           "}\n";
    check_document((struct json_writer){.pretty = true}, expected);
}

TEST(numbers_are_short_and_exact)
{
    const struct {
        double value;
        const char *text;
    } cases[] = {
        {0, "0.0"},        {0.01, "0.01"}, {0.1 + 0.2, "0.30000000000000004"},
        {1e300, "1e+300"}, {NAN, "null"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        char text[JSON_NUMBER_SIZE];
        assert_int_equal(json_format_number(text, cases[i].value), strlen(cases[i].text));
        assert_string_equal(text, cases[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(compact),
        cmocka_unit_test(pretty),
        cmocka_unit_test(numbers_are_short_and_exact),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

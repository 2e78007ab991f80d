#include <errno.h>

#include "base/error.h"
#include "base/map.h"
#include "base/reader.h"
#include "base/scope.h"
#include "base/text.h"
#include "base/vector.h"
#include "unit.h"

TEST(varints_come_back)
{
    const int64_t values[] = {0, 1, -1, 63, 64, -65, 127, 128, 1LL << 35, INT64_MAX, INT64_MIN};
    SCOPED(buffer_deinit) struct buffer bytes = {0};
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        buffer_add_varint(&bytes, (uint64_t)values[i]);
        buffer_add_signed_varint(&bytes, values[i]);
    }
    struct reader reader = reader_over(bytes.data, bytes.length);
    for (size_t i = 0; i < ARRAY_LENGTH(values); i++) {
        assert_int_equal(reader_varint(&reader), values[i]);
        assert_int_equal(reader_signed_varint(&reader), values[i]);
    }
    assert_false(reader.failed);
    assert_int_equal(reader_remaining(&reader), 0);
}

TEST(a_reader_that_ran_out_stays_failed)
{
    struct reader reader = reader_over("\x01\x02\x03\x04\x05", 5);
    assert_int_equal(reader_field(&reader, 3, 2), 0x0504);
    assert_int_equal(reader_u32(&reader), 0x04030201);
    assert_int_equal(reader_u32(&reader), 0);
    assert_int_equal(reader_u8(&reader), 0);
    assert_true(reader_slice(&reader, 0).failed);
}

TEST(huge_offsets_and_lengths_do_not_wrap)
{
    struct reader reader = reader_over("abcd", 4);
    assert_int_equal(reader_field(&reader, SIZE_MAX, 2), 0);
    assert_true(reader.failed);
    reader = reader_over("abcd", 4);
    reader_u8(&reader);
    assert_null(reader_bytes(&reader, SIZE_MAX));
}

TEST(a_buffer_formats_text_of_any_length)
{
    SCOPED(buffer_deinit) struct buffer text = {0};
    assert_string_equal(buffer_string(&text), "");
    for (int width = 250; width < 260; width++) {
        buffer_truncate(&text, 0);
        buffer_format(&text, "%*d", width, 7);
        assert_int_equal(strlen(text.data), width);
        assert_int_equal(text.data[text.length - 1], '7');
    }
}

TEST(a_map_keeps_its_keys_as_it_grows)
{
    SCOPED(map_deinit) struct map map = {0};
    for (uint32_t i = 0; i < 10000; i++)
        map_set(&map, map_key(i, 0), i + 1);
    map_set(&map, 0, 42);
    assert_int_equal(map.count, 10000);
    for (uint32_t i = 1; i < 10000; i++) {
        assert_int_equal(map_get(&map, map_key(i, 0)), i + 1);
        assert_int_equal(map_get(&map, map_key(0, i)), 0);
    }
    assert_int_equal(map_get(&map, 0), 42);
    map_clear(&map);
    assert_int_equal(map_get(&map, 0), 0);
}

TEST(a_vector_extends_with_zeroes)
{
    VECTOR(int) numbers = {0};
    VECTOR_PUSH(&numbers, 5);
    VECTOR_PUSH(&numbers, 6);
    numbers.count = 1;
    VECTOR_EXTEND(&numbers, 100);
    int sum = 0;
    VECTOR_EACH (number, &numbers)
        sum += *number;
    assert_int_equal(sum, 5);
    assert_int_equal(numbers.count, 100);
    VECTOR_DEINIT(&numbers);
}

static void check_fitted(const char *text, size_t columns, const char *expected, size_t used)
{
    SCOPED(buffer_deinit) struct buffer out = {0};
    assert_int_equal(text_add_fitted(&out, text, columns), used);
    assert_string_equal(buffer_string(&out), expected);
}

TEST(text_is_fitted_by_columns)
{
    check_fitted("abc", 3, "abc", 3);
    check_fitted("abcd", 3, "ab…", 3);
    check_fitted("数据集", 4, "数…", 3);
    check_fitted("a\x1b", 9, "a\\x1b", 5);
    check_fitted("a\x1b", 4, "a…", 2);
    check_fitted("\xff", 1, "\uFFFD", 1);
    check_fitted("abc", 0, "", 0);
}

TEST(numbers_are_parsed_whole)
{
    int64_t integer = 0;
    double number = 0;
    assert_true(text_to_integer("-12", &integer) && integer == -12);
    assert_true(text_to_number("1.5", &number) && number == 1.5);
    const char *const wrong[] = {"", " 1", "1 ", "1x", "nan", "inf", "1e999"};
    for (size_t i = 0; i < ARRAY_LENGTH(wrong); i++)
        assert_false(text_to_integer(wrong[i], &integer) || text_to_number(wrong[i], &number));
    assert_false(text_to_integer("9223372036854775808", &integer));
}

TEST(an_error_gathers_context_cause_and_remedy)
{
    struct error error;
    error_set_errno(&error, ENOENT, "cannot read %s", "a");
    error_advise(&error, "create it");
    error_wrap(&error, "process %d", 7);
    assert_string_equal(error.message,
                        "process 7: cannot read a: no such file or directory; create it");
    assert_int_equal(error.number, ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(varints_come_back),
        cmocka_unit_test(a_reader_that_ran_out_stays_failed),
        cmocka_unit_test(huge_offsets_and_lengths_do_not_wrap),
        cmocka_unit_test(a_buffer_formats_text_of_any_length),
        cmocka_unit_test(a_map_keeps_its_keys_as_it_grows),
        cmocka_unit_test(a_vector_extends_with_zeroes),
        cmocka_unit_test(text_is_fitted_by_columns),
        cmocka_unit_test(numbers_are_parsed_whole),
        cmocka_unit_test(an_error_gathers_context_cause_and_remedy),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

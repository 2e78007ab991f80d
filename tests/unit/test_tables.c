#include "base/scope.h"
#include "profile/tables.h"
#include "unit.h"

TEST(equal_things_have_equal_ids)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    assert_int_equal(tables_add_string(&tables, ""), 0);
    assert_int_equal(tables_add_frame(&tables, (struct frame){0}), 0);
    for (int round = 0; round < 2; round++) {
        assert_int_equal(tables_add_string(&tables, "ab"), 1);
        assert_int_equal(tables_add_bytes(&tables, "ab", 1), 2);
        assert_int_equal(tables_add_marker(&tables, "ab"), 1);
        assert_int_equal(tables_add_frame(&tables, (struct frame){.name = 1, .line = 1}), 2);
        assert_int_equal(tables_add_stack(&tables, 0, 1), 1);
        assert_int_equal(tables_add_stack(&tables, 1, 1), 2);
        assert_int_equal(tables_add_label(&tables, 0, "a", "ab"), 1);
    }
}

TEST(the_stack_index_fills_again_once_emptied)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    for (int round = 0; round < 2; round++) {
        for (stack_id id = 1; id < 5000; id++)
            assert_int_equal(tables_add_stack(&tables, id / 2, id % 2), id);
        stack_index_deinit(&tables.stack_index);
    }
}

TEST(invalid_text_is_repaired)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    string_id repaired = tables_add_bytes(&tables, "a\0\xff", 3);
    assert_string_equal(tables_string(&tables, repaired), "a\uFFFD\uFFFD");
    assert_int_equal(tables_add_string(&tables, "a\uFFFD\uFFFD"), repaired);
}

TEST(a_label_hides_an_older_one)
{
    SCOPED(tables_deinit) struct tables tables;
    tables_init(&tables);
    labels_id older = tables_add_number_label(&tables, 0, "pid", 5);
    older = tables_add_label(&tables, older, "host", "node");
    labels_id newer = tables_add_number_label(&tables, older, "pid", 7);
    assert_int_equal(tables_number_label(&tables, older, "pid", -1), 5);
    assert_int_equal(tables_number_label(&tables, newer, "pid", -1), 7);
    assert_int_equal(tables_number_label(&tables, newer, "host", -1), -1);
    assert_null(tables_label(&tables, newer, "tid"));

    SCOPED(label_list_deinit) struct label_list list = {0};
    tables_list_labels(&tables, newer, &list);
    assert_int_equal(list.all.count, 2);
    assert_string_equal(tables_string(&tables, list.all.items[0].value), "node");
    assert_string_equal(tables_string(&tables, list.all.items[1].value), "7");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_things_have_equal_ids),
        cmocka_unit_test(the_stack_index_fills_again_once_emptied),
        cmocka_unit_test(invalid_text_is_repaired),
        cmocka_unit_test(a_label_hides_an_older_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

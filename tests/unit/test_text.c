/* Escaping, numbers and times. */
#include <string.h>

#include "base/compiler.h"
#include "base/error.h"
#include "base/text.h"
#include "base/timestamp.h"
#include "unit.h"

static void only_visible_characters_pass(void **state UNUSED)
{
    assert_string_equal(text_escape_string("//Läger/注文 1").text, "//Läger/注文 1");
    assert_string_equal(text_escape_string("a\"b\\").text, "a\\\"b\\\\");
    assert_string_equal(text_escape("\x1b[2J\n\0\x7f", 7).text, "\\x1b[2J\\x0a\\x00\\x7f");
    assert_string_equal(text_escape_string("\xc2\x9b\xc2\xa0").text, "\\xc2\\x9b\\xc2\\xa0");
    assert_string_equal(text_escape_string("\xe2\x80\x8b").text, "\\xe2\\x80\\x8b");
    assert_string_equal(text_escape_string("\xff\xc0\x80x\xe6").text, "\\xff\\xc0\\x80x\\xe6");
    assert_true(text_is_printable("route \"Läger\\x0a\""));
    assert_false(text_is_printable("a\xc2\x9b") || text_is_printable("a\xe6"));
}

static void long_text_is_cut_and_says_so(void **state UNUSED)
{
    char bytes[2000];
    memset(bytes, 'x', sizeof bytes);
    assert_int_equal(strlen(text_escape(bytes, 768).text), 768);
    for (size_t plain = 0; plain < 4; plain++) {
        memset(bytes + plain, 1, sizeof bytes - plain);
        assert_string_equal(strrchr(text_escape(bytes, sizeof bytes).text, '\\'), "\\x01...");
        bytes[plain] = 'x';
    }
}

static void numbers_are_digits_only(void **state UNUSED)
{
    uint32_t number;
    assert_true(text_parse_number("4294967295!", 10, UINT32_MAX, &number));
    assert_int_equal(number, UINT32_MAX);
    const char *refused[] = {"", "-1", "+1", " 1", "1.0", "0x1", "1001", "18446744073709551617"};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(text_parse_number(refused[i], strlen(refused[i]), 1000, &number));
}

static void times_are_utc_unless_they_say_otherwise(void **state UNUSED)
{
    int64_t seconds;
    const char *same[] = {"2032-02-29T08:30:00", "2032-02-29 08:30:00.997",
                          "2032-02-29T08:30:00.5Z", "2032-02-29T10:00:00+01:30",
                          "2032-02-28T23:30:00-09:00"};
    for (size_t i = 0; i < ARRAY_SIZE(same); i++) {
        assert_true(timestamp_parse(same[i], &seconds));
        assert_int_equal(seconds, 1961656200);
    }
    assert_string_equal(timestamp_format(seconds).text, "2032-02-29T08:30:00Z");

    const char *refused[] = {"3600",
                             "2031-02-29T00:00:00",
                             "31-01-01T00:00:00",
                             "2031-01-01",
                             "2031-01-01T24:00:00",
                             "2031-01-01T00:00:61",
                             "2031-01-01T00:00:00.",
                             "01/02/2031 00:00:00",
                             "2031-01-01T00:00:00 PM"};
    for (size_t i = 0; i < ARRAY_SIZE(refused); i++)
        assert_false(timestamp_parse(refused[i], &seconds));
}

static void a_long_error_ends_between_characters(void **state UNUSED)
{
    struct error error;
    int room = sizeof error.text - 1;
    error_set(&error, "%*sä", room - 1, "");
    assert_int_equal(strlen(error.text), room - 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_visible_characters_pass),
        cmocka_unit_test(long_text_is_cut_and_says_so),
        cmocka_unit_test(a_long_error_ends_between_characters),
        cmocka_unit_test(numbers_are_digits_only),
        cmocka_unit_test(times_are_utc_unless_they_say_otherwise),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

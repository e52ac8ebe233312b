/* The XML of dynamic routing. */
#include <stdlib.h>

#include "control/notice.h"
#include "route_fixture.h"

static void a_name_is_written_as_text(void **state UNUSED)
{
    const char *name = "</a>&\r";
    char *xml = notice_write_missing_route(name, strlen(name));
    assert_string_equal(xml, "<MissingRoute xmlns=\"" NOTICE_MISSING_ROUTE "\"><SERVICE_NAME>"
                             "&lt;/a&gt;&amp;&#13;</SERVICE_NAME></MissingRoute>");
    free(xml);
    assert_null(notice_write_missing_route("a\0b", 3));
    assert_null(notice_write_missing_route("\x1b", 1));
    assert_null(notice_write_missing_route("\xc3", 1));
}

static void list_route(const struct route_definition *route, void *line)
{
    char *text = ((struct line *)line)->text;
    sprintf(text + strlen(text), "[%s %s]", route->service ?: "-", route->address ?: "-");
}

static struct line read_routes(const char *xml)
{
    struct line line = {""};
    struct error error;
    return notice_read_routes(xml, strlen(xml), list_route, &line, &error) ? line
                                                                           : (struct line){"bad"};
}

#define ONE "<route remote_service_name='a&amp;&#233;' address='x'/>"

static void answers_are_read_in_each_usual_form(void **state UNUSED)
{
    static const char *const cases[][2] = {
        {"", ""},
        {" \r\n", ""},
        {ONE "\n<route address=''/>", "[a&é x][- -]"},
        {"<routes xmlns='urn:shunt:routes'>" ONE "<other/></routes>", "[a&é x]"},
        {"\xef\xbb\xbf<?xml version='1.0' encoding='UTF-8'?>\r\n" ONE, "[a&é x]"},
        {ONE "<route", "bad"},
        {"<route address='\xff'/>", "bad"},
        {"<route address='&unknown;'/>", "bad"},
        {"<!DOCTYPE r [<!ENTITY e 'x'>]><route address='&e;'/>", "bad"},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(read_routes(cases[i][0]).text, cases[i][1]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_written_as_text),
        cmocka_unit_test(answers_are_read_in_each_usual_form),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

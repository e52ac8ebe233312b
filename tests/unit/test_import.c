/* The grammar of scripts and the shapes of exports, read from memory. */
#include <stdlib.h>

#include "import/import.h"
#include "route_fixture.h"

#define NOW 1900000000 /* 2030-03-17T17:46:40Z */
#define MAKE(name) " CREATE ROUTE " name " WITH ADDRESS = 'tcp://x' "
#define HAS(where) " EXISTS (SELECT * FROM sys.routes WHERE " where ") "
#define IF_SERVICE(service, name) " IF" HAS("remote_service_name = '" service "'") MAKE(name)
#define MAYBE "IF DB_ID('d') IS NULL "
#define HEADER "name,remote_service_name,lifetime,address\n"
#define AT(time) HEADER "r,," time ",tcp://x"

/* The result lists each route, or is "LINE: " and then a part of the error. */
struct example {
    const char *text;
    const char *result;
};

static const struct example scripts[] = {
    {"create route [a]]b] authorization dbo with address=n'tcp://y',service_name=N'it''s';",
     "a]b it's tcp://y;"},
    {"CREATE ROUTE \"q\"\"\" WITH SERVICE_NAME = 'a\\\nb' ADDRESS = 'LOCAL'", "q\" ab LOCAL;"},
    {"CREATE\u00a0ROUTE\xa0r WITH ADDRESS = 'tcp://x'", "r;"},
    {"/* a /* b */\nGO\n:setvar" MAKE("no") "*/ -- '\n" MAKE("r") "\ngo 2 -- twice\n", "r;"},
    {"PRINT 'it is\nGO\n:r x"
     " CREATE ROUTE no'" MAKE("r"),
     "r;"},
    {MAKE("r") "ALTER ROUTE R WITH SERVICE_NAME = 's' ALTER ROUTE r WITH LIFETIME = -40",
     "r s 2030-03-17T17:46:00Z;"},
    {"CREATE ROUTE r WITH LIFETIME = /* 5 seconds end at 2040-01-01T00:00:00Z */ 20, "
     "ADDRESS = 'tcp://x'",
     "r 2030-03-17T17:47:00Z;"},
    {MAKE("r") "DROP ROUTE R DROP ROUTE r" MAKE("r"), "r;"},
    {"USE [A b]" MAKE("r") "\nGO\n" MAKE("s") "USE MSDB" MAKE("r"), "A b:r;A b:s;MSDB:r;"},
    {"GRANT CREATE ROUTE, CREATE PROCEDURE TO u WITH GRANT OPTION" MAKE("r"), "r;"},
    {"ALTER AUTHORIZATION ON ROUTE::x TO u DROP TABLE IF EXISTS t" MAKE("r"), "r;"},
    {"CREATE OR ALTER PROC p AS" MAKE("no") "\nGO\n" MAKE("r"), "r;"},
    {"EXEC sp_executesql N'CREATE PROCEDURE p AS DROP ROUTE no'" MAKE("r"), "r;"},
    {"PRINT 'CREATE ROUTE next' EXEC (@other)" MAKE("r"), "r;"},
    {"CREATE LOGIN l WITH PASSWORD = '$(Unset)'" MAKE("r"), "r;"},
    {MAKE("r") "IF" HAS("[name] = N'R'") MAKE("yes") "ELSE" MAKE("no") MAKE("z"), "r;yes;z;"},
    {"IF" HAS("name = 'r'") "BEGIN" MAKE("no") "END; ELSE IF NOT" HAS("name = 'r'") MAKE("r"),
     "r;"},
    {"IF" HAS("name = 'r'") "UPDATE t SET a = CASE WHEN b = 1 THEN 1 ELSE 2 END ELSE" MAKE("r"),
     "r;"},
    {MAKE("r") "USE d IF (EXISTS (SELECT TOP (1) 1 FROM msdb.sys.routes AS x WITH (NOLOCK) WHERE "
               "(x.address = 'TCP://X') AND remote_service_name IS NULL))" MAKE("s"),
     "r;d:s;"},
    {"IF @a = 1 AND" HAS("name = 'r'") MAKE("no") MAKE("r"), "r;"},
    {MAYBE "BEGIN BEGIN TRAN END CONVERSATION @h COMMIT END" MAKE("r"), "r;"},
    {MAYBE "ALTER DATABASE d SET SINGLE_USER WITH ROLLBACK IMMEDIATE" MAKE("r"), "r;"},
    {MAYBE "DROP ROUTE r" MAKE("r"), "r;"},
    {"BEGIN TRY" MAKE("r") "END TRY BEGIN CATCH ROLLBACK RETURN END CATCH" MAKE("s"), "r;s;"},
    {MAKE("r") "RETURN" MAKE("no") "\nGO\nSET NOEXEC ON" MAKE("no") "SET NOEXEC OFF" MAKE("s"),
     "r;s;"},
    {":setvar On \"True\"\n:on error exit\nIF N'$(on)' NOT LIKE N'True' BEGIN SET NOEXEC ON; END\n"
     "GO\nIF @@ERROR <> 0 SET NOEXEC ON\nGO\n" MAKE("r"),
     "r;"},
    {MAYBE "DROP DATABASE d USE d" MAKE("no") "USE e" MAKE("r") "DROP DATABASE d", "e:r;"},
    {MAKE("To_Läger") "IF" HAS("name LIKE 't%_LÄ_er'") MAKE("a"), "To_Läger;a;"},
    {MAKE("r") "IF" HAS("name LIKE '%x%' OR name NOT LIKE '_%'") MAKE("no"), "r;"},
    {MAKE("r") "IF" HAS("name = 'q' OR 'R ' = name AND name NOT IN ('a', 'b')") MAKE("a"), "r;a;"},
    {MAKE("r") "IF" HAS("NOT (remote_service_name = 's' OR name = 'q')") MAKE("no"), "r;"},
    {MAKE("r") IF_SERVICE("s", "no") "ALTER ROUTE r WITH SERVICE_NAME = 's'" IF_SERVICE("S", "no")
         IF_SERVICE("s", "a") "DROP ROUTE r" IF_SERVICE("s", "no"),
     "a;"},
    {"BEGIN TRAN" MAKE("r") "IF @@TRANCOUNT = 0 BEGIN TRAN IF EXISTS (SELECT * FROM #tmpErrors) "
                            "ROLLBACK IF @@TRANCOUNT > 0 COMMIT ROLLBACK",
     "r;"},
    {MAYBE "THROW 50000, 'no', 1; EXEC Note 'about to create route r'" MAKE("r"), "r;"},
    {"EXEC sp_add_jobstep @command = 'DROP ROUTE r'" MAKE("r__s__t"), "r__s__t;"},
    {MAKE("r") "\nGO\nquit\nDROP ROUTE r", "r;"},

    {MAKE("r") "\n" MAKE("R"), "2: used twice"},
    {"\nALTER ROUTE r WITH ADDRESS = 'LOCAL'", "2: base script"},
    {"CREATE ROUTE r WITH SERVICE_NAME = 's'", "1: address is missing"},
    {"CREATE ROUTE r WITH ADDRESS = 'LOCAL',\nSERVICE = 's'", "2: expected SERVICE_NAME"},
    {"CREATE ROUTE r WITH ADDRESS = 'LOCAL',\nSERVICE_NAME 's'", "2: should have ended"},
    {MAKE("r") ", ADDRESS = 'LOCAL'", "1: given twice"},
    {MAKE("r") "+ @port", "1: an expression"},
    {"CREATE ROUTE r WITH ADDRESS =\n@a", "2: T-SQL variable"},
    {"CREATE ROUTE r WITH ADDRESS = 'x\nCREATE LOGIN l -- secret'", "1: not closed"},
    {"CREATE ROUTE r WITH SERVICE_NAME = 'L\xe4ger', ADDRESS = 'LOCAL'", "1: not UTF-8"},
    {MAKE("<name, sysname, r>"), "1: template"},
    {"CREATE ROUTE r WITH SERVICE_NAME = '{{ s }}', ADDRESS = 'LOCAL'", "1: template"},
    {"USE [$(Db)]\n" MAKE("r"), "2: $(Db) is not set"},
    {"$(Statement)\n" MAKE("r"), "1: $(Statement) is not set"},
    {MAYBE "\n" MAKE("r"), "2: condition or jump at line 1"},
    {MAYBE "PRINT 1 ELSE\n" MAKE("r"), "2: import an export"},
    {MAYBE "USE d\n" MAKE("r"), "2: depends on a condition"},
    {MAYBE "RETURN\n" MAKE("r"), "2: cannot be known"},
    {MAYBE "SET NOEXEC ON\nGO\n" MAKE("r"), "3: cannot be known"},
    {"GOTO a\n" MAKE("r") "a:", "2: cannot be known"},
    {"WHILE @i < 2\n" MAKE("r"), "2: cannot be known"},
    {"IF 'a' = 'A'\n" MAKE("r"), "2: cannot be known"},
    {"IF EXISTS (SELECT COUNT(*) FROM sys.routes)\n" MAKE("r"), "2: cannot be known"},
    {"BEGIN TRAN" MAKE("r") "\nROLLBACK", "2: may undo"},
    {"SET @s = 'create  route ' + @n\nEXEC sys.sp_executesql @s", "2: statement at line 1"},
    {"CREATE PROC dbo.p AS DROP ROUTE r\nGO\nEXEC @x = [p]", "3: calls a procedure"},
    {MAKE("r") "\n:connect a\n", "2: no GO"},
    {"\nBEGIN" MAKE("r"), "2: batch ends"},
    {"\n/* /* */" MAKE("r"), "2: never closed"},
    {":setvar Password a secret\n", "1: needs double quotes"},
    {":r other.sql", "1: cannot be used here"},
    {"IF" HAS("name LIKE '[a-r]'") "\n" MAKE("r"), "2: cannot be known"},
    {"IF" HAS("name = 'a' OR route_id = 1") "\n" MAKE("r"), "2: cannot be known"},
    {"IF" HAS("name = 'a' + @b") "\n" MAKE("r"), "2: cannot be known"},
    {"THROW 50000, 'not as a whole', 1;\n" MAKE("r"), "2: cannot be known"},
    {"BEGIN TRAN" MAKE("r") "\nIF @dry_run = 1 ROLLBACK ELSE COMMIT", "2: may undo"},
    {"\nEXEC ('CREATE /* it */ ROUTE r')", "2: dynamic SQL"},
    {"SET @s = CONCAT(@verb, ' ROUTE r')\nEXEC (@s)", "2: dynamic SQL"},
    {"SET @s = FORMATMESSAGE('%s ROUTE r WITH ADDRESS = %s', @v, @a)\nEXEC (@s)", "2: dynamic SQL"},
    {"INSERT #t VALUES ('DROP ROUTE r')\nGO\nSELECT @s = c FROM #t EXEC (@s)", "3: dynamic SQL"},
    {"\nsp_executesql N'DROP ROUTE r'", "2: dynamic SQL"},
    {"\nEXEC dbo.RunSql N'ALTER ROUTE r WITH ADDRESS = ''LOCAL'''", "2: dynamic SQL"},
    {"\nEXEC xp_cmdshell 'sqlcmd -P secret -Q \"DROP ROUTE r\"'", "2: dynamic SQL"},
    {"CREATE PROC p AS DROP ROUTE r\nGO\nCREATE PROC q AS EXEC p\nGO\ndbo.q", "5: calls a proc"},
    {"CREATE ROUTE r WITH SERVICE_NAME = '<service>', ADDRESS = 'LOCAL'", "1: template"},
    {"CREATE ROUTE r WITH ADDRESS = 'tcp://__Host__:4022'", "1: template"},
    {":setvar S \"\"\nCREATE ROUTE r WITH SERVICE_NAME = '$(S)', ADDRESS = 'LOCAL'", "2: is empty"},
    {"CREATE ROUTE r WITH ADDRESS = 'tcp://sa:secret@x'", "1: not shown"},
    {"CREATE ROUTE r WITH ADDRESS = 'x CREATE LOGIN l WITH PASSWORD = ''secret'''", "1: not shown"},
    {":connect $(A)\nGO\n:connect $(B)\n", "3: $(A) is not set"},
};

static const struct example exports[] = {
    {"Routes\n\nAddress;Extra;Remote Service Name;NAME\ntcp://x;1; s;r\n;;;\n", "r  s;"},
    {HEADER "\"a,\"\"b\"\"\",NULL,,tcp://x\n", "a,\"b\";"},
    {HEADER "r, \"s,t\", NULL, tcp://x\n", "r s,t;"},
    {"name\tremote_service_name\taddress\na\"b\tc,d\tLOCAL\n", "a\"b c,d LOCAL;"},
    {"database_name,name,remote_service_name,address\nA,r,,LOCAL\nB,r,,LOCAL\n",
     "A:r LOCAL;B:r LOCAL;"},
    {"Update,65536,NULL,NULL,NULL,NULL,tcp://x,NULL", "Update;"},
    {"select * from sys.routes\nChanged database context to 'Shop'.\n"
     "name remote_service_name address\n---- ------------------- --------\n"
     "ä b  s t                 tcp://x\n\n(1 Zeile betroffen)\n",
     "Shop:ä b s t;"},
    {"name remote_service_name lifetime address\n---- ------------------- -------- -------\n"
     "route s 2031-05-06 08:30:00.000 tcp://x\n",
     "route s 2031-05-06T08:30:00Z;"},
    {"name |remote_service_name |address \n-----|---|---\nr    |s     |tcp://x  \n", "r s;"},
    {AT("13/5/2031 20:30"), "r 2031-05-13T20:30:00Z;"},
    {AT("5/5/2031 12:30:00\u202fAM"), "r 2031-05-05T00:30:00Z;"},
    {AT("17.05.2031 08:30:00"), "r 2031-05-17T08:30:00Z;"},
    {AT("May  6 2031  8:30PM"), "r 2031-05-06T20:30:00Z;"},
    {"<sys.routes name='r' remote_service_name='a&amp;b' address='tcp://x'/>\n(1 row affected)",
     "r a&b;"},
    {"<row><name>r</name><address>tcp://x</address></row>\n<row><name>s</name><lifetime/>"
     "<address>LOCAL</address></row>",
     "r;s LOCAL;"},
    {"<name>r</name><address>tcp://x</address><name>s</name><address>tcp://x</address>", "r;s;"},
    {"<?xml version='1.0' encoding='utf-16'?><all><r name='r' address='tcp://x'/></all>", "r;"},
    {"<?xml version='1.0' encoding='windows-1252'?><r name='\xe4' address='tcp://x'/>", "ä;"},
    {"Changed database context to 'Shop'.\nXML_F52E2B61-18A1-11d1-B105-00805F49916B\n-----\n"
     "<row name='r' address='tcp://x'/>\n\n(1 rows affected)",
     "Shop:r;"},
    {"r;65.536,0;;;;;tcp://x;", "r;"},
    {"name remote_service_name      address\n---- -------------------      -------\n"
     "r                             LOCAL\n",
     "r LOCAL;"},
    {"name,remote_service_name,remote_server_name,address\nr,,,tcp://x", "r;"},
    {"\ufeff#TYPE Row\n" HEADER "r,a?,,tcp://x", "r a?;"},

    {"name remote_service_name address\n,---", "2: do not line up"},
    {AT("6.5.2031 08:30"), "2: day and month could be swapped"},
    {AT("5/17/31 08:30"), "2: is not a time"},
    {AT("2/30/2031"), "2: is not a time"},
    {HEADER "r,a,b,,tcp://x", "2: 5 values for 4 columns"},
    {HEADER "r,\"a,,tcp://x", "2: not closed"},
    {HEADER "r,,,tcp://x\n(2 rows affected)", "3: counts 2 rows"},
    {"name,address\nr,tcp://x", "1: no remote_service_name"},
    {"r,s,tcp://x\n", "1: neither T-SQL nor an export"},
    {"a,b,1,1,,,,LOCAL,\nr,1,1,,,,LOCAL,\n", "1: looks like a route"},
    {"<row name='r' address='tcp://x'/>\n<row name='s'/>", "2: address is missing"},
    {"<row name='r' address='tcp://x'/>\n<row name='s' addr", "2: not well-formed"},
    {"\n<!DOCTYPE r [<!ENTITY a 'secret'>]><r name='&a;'/>", "2: DOCTYPE"},
    {"<html><p>hello</p></html>", "1: no row"},
    {"<?xml version='1.0' encoding='windows-1252'?><r name='\x81'/>", "1: conversion failed"},
    {"#TYPE Row\n" HEADER "r,L?ger,,tcp://x", "3: -Encoding UTF8"},
    {"name remote_service_name  address\n---- -------------------  -------\n"
     "r    //example.com/a/l... LOCAL\n",
     "3: cut short"},
    {"name,remote_service_name,address,mirror_add\n", "1: is mirror_address meant"},
    {"XML_F52E2B61-18A1\n<r name='r' remote_servce_name='s' address='LOCAL'/>", "2: _name meant"},
    {"\"a\nb\",1,1,,,,LOCAL,\n", "1: not closed"},
    {"a,b,1,1,,,,TRANSPORT,\nr,1,1,,,,LOCAL,\n", "1: looks like a route"},
    {HEADER ",s,,tcp://x", "2: name is missing"},
    {HEADER "r,s,,Server=x;Pwd=secret", "2: not shown"},
};

static void print_route(FILE *out, const struct catalog_table *table,
                        const struct route_definition *row)
{
    if (strcmp(table->name, "msdb") != 0)
        fprintf(out, "%s:", table->name);
    fputs(row->name, out);
    const char *rest[] = {row->service, row->lifetime, row->address};
    for (size_t i = 0; i < ARRAY_SIZE(rest); i++)
        if (rest[i] && strcmp(rest[i], "tcp://x") != 0)
            fprintf(out, " %s", rest[i]);
    fputc(';', out);
}

/* The routes, or the error. */
static struct error run(struct import import, const char *text, size_t length)
{
    struct error result;
    import.catalog = catalog_create(&result);
    import.forbids_files = true;
    if (import_memory(&import, "f", text, length, &result) &&
        catalog_check(import.catalog, &result)) {
        result.text[0] = '\0';
        FILE *out = fmemopen(result.text, sizeof result.text, "w");
        for (const struct catalog_table *table = import.catalog->tables; table; table = table->next)
            for (const struct catalog_route *route = table->routes; route; route = route->next)
                print_route(out, table, &route->row);
        fclose(out);
    }
    catalog_free(import.catalog);
    return result;
}

static void check_examples(const struct example *examples, size_t count)
{
    size_t failures = 0;
    for (const struct example *example = examples; example < examples + count; example++) {
        struct error got = run((struct import){.now = NOW}, example->text, strlen(example->text));
        const char *wanted = example->result;
        bool is_right = wanted[1] == ':' && wanted[2] == ' '
                            ? strncmp(got.text + strlen("f:"), wanted, 3) == 0 &&
                                  strstr(got.text, wanted + 3) && !strstr(got.text, "secret")
                            : strcmp(got.text, wanted) == 0;
        if (!is_right)
            print_error("%s\n  gave %s\n  not  %s\n", example->text, got.text, wanted);
        failures += !is_right;
        /* Whatever is cut short must still end in routes or an error, as the sanitizers watch. */
        for (size_t length = 0; length < strlen(example->text); length += 3)
            run((struct import){.now = NOW}, example->text, length);
    }
    assert_int_equal(failures, 0);
}

static void scripts_give_their_routes_or_line(void **state UNUSED)
{
    check_examples(scripts, ARRAY_SIZE(scripts));
}

static void exports_give_their_routes_or_line(void **state UNUSED)
{
    check_examples(exports, ARRAY_SIZE(exports));
}

static void a_test_before_each_route_searches_no_table(void **state UNUSED)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    for (int i = 0; i * i / 3 <= IMPORT_MAX_SCANNED_ROWS; i++)
        fprintf(out,
                "IF NOT" HAS(
                    "remote_service_name = 's%d'") "CREATE ROUTE r%d WITH "
                                                   "SERVICE_NAME = 's%d', ADDRESS = 'tcp://x'\n",
                i, i, i);
    fputs("ALTER ROUTE last WITH ADDRESS = 'LOCAL'", out);
    fclose(out);
    assert_non_null(strstr(run((struct import){0}, text, size).text, "no route \"last\""));
    free(text);
}

static void only_a_changed_statement_restarts_its_lifetime(void **state UNUSED)
{
    static const struct example loads[] = {
        {"CREATE ROUTE r WITH LIFETIME = 20, ADDRESS = 'tcp://x'", "r 2030-03-17T17:47:00Z;"},
        {"-- moved\ncreate route [r] with lifetime=20, address='tcp://x'",
         "r 2030-03-17T17:47:00Z;"},
        {"CREATE ROUTE r WITH LIFETIME = 20, ADDRESS = 'tcp://x'", "r 2030-03-17T17:47:00Z;"},
        {"CREATE ROUTE r WITH LIFETIME = 21, ADDRESS = 'tcp://x'", "r 2030-03-17T17:50:01Z;"},
    };
    struct import_lifetimes lifetimes[ARRAY_SIZE(loads)] = {0};
    for (size_t i = 0; i < ARRAY_SIZE(loads); i++) {
        struct import import = {.now = NOW + 60 * (int64_t)i,
                                .earlier_lifetimes = i ? &lifetimes[i - 1] : NULL,
                                .lifetimes = &lifetimes[i]};
        assert_string_equal(run(import, loads[i].text, strlen(loads[i].text)).text,
                            loads[i].result);
    }
    for (size_t i = 0; i < ARRAY_SIZE(loads); i++)
        import_lifetimes_free(&lifetimes[i]);
}

static void a_reload_keeps_the_expiry(void **state UNUSED)
{
    int script = memfd_create("script", 0);
    dprintf(script, "CREATE ROUTE r WITH LIFETIME = 60, ADDRESS = 'LOCAL'");
    int file = memfd_create("config", 0);
    dprintf(file, "<shunt version='1'><include file='%d'/></shunt>", script);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);

    struct error error;
    struct config *first = config_load(path, &error);
    for (time_t start = time(NULL); time(NULL) == start;)
        usleep(20000);
    struct config *reloaded = config_load_after(path, first, &error);
    struct config *restarted = config_load(path, &error);
    int64_t expires = router_route(first->router, 0)->expires;
    assert_int_equal(router_route(reloaded->router, 0)->expires, expires);
    assert_true(router_route(restarted->router, 0)->expires > expires);
    config_free(first);
    config_free(reloaded);
    config_free(restarted);
    close(file);
    close(script);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(scripts_give_their_routes_or_line),
        cmocka_unit_test(exports_give_their_routes_or_line),
        cmocka_unit_test(a_test_before_each_route_searches_no_table),
        cmocka_unit_test(only_a_changed_statement_restarts_its_lifetime),
        cmocka_unit_test(a_reload_keeps_the_expiry),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

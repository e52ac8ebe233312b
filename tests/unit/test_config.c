/* What the loader accepts and refuses, and that config/shunt.xsd agrees with it. */
#include <glob.h>
#include <libxml/xmlschemas.h>
#include <libxml/xpath.h>
#include <stdlib.h>

#include "config/loader.h"
#include "route_fixture.h"

#define STATIC_ROUTE(attributes)                                                                   \
    "<port device='p' address='192.0.2.10/24'><static_route " attributes "/></port>"
#define PORT(rest) "<port device='p0' " rest "/>"
#define GOOD_PORT PORT("address='192.0.2.10/24' gateway='192.0.2.1'")
#define LISTEN(address) "<endpoint address='" address "' allow='10.0.0.1' encryption='disabled'/>"
#define ENDPOINT(rest) "<endpoint address='192.0.2.10' allow='10.0.0.1' " rest "/>"
#define PLAIN(rest) ENDPOINT("encryption='disabled' " rest)
#define MSDB(inside) "<database name='msdb'>" inside "</database>"
#define ROUTE(rest) MSDB("<route name='r' " rest "/>")
#define S "remote_service_name='S' "
#define APP(rest) "<database name='App' broker_instance='" GUID_A "' " rest

struct refusal {
    const char *xml; /* its last line is the one at fault */
    const char *cause;
};

static const struct refusal against_the_schema[] = {
    {"<ports/>", "unknown element <ports> in <shunt>; expected: port, endpoint"},
    {"<route name='r' address='LOCAL'/>", "unknown element <route>"},
    {"<port xmlns='urn:x'/>", "another namespace"},
    {MSDB("<route name='r' address='LOCAL'><x/></route>"), "unknown element <x> in <route>"},
    {ROUTE("address='LOCAL' service='S'"), "unknown attribute \"service\" on <route>"},
    {MSDB("\n\nCREATE ROUTE"), "<database> holds text"},
    {MSDB("<row name='r' address='LOCAL'/>"), "RAW('route')"},
    {MSDB("<include/>"), "needs a value for \"file\""},
    {MSDB("<include file='x.sql' origin='db1'/>"), "does not begin with tcp://"},
    {"<passthrough address='192.0.2.11' service='S'/>", "needs a value for \"allow\""},
    {ENDPOINT("encryption='off'"), "expected \"required\" or \"disabled\""},
    {PLAIN("message_forwarding='yes'"), "expected \"enabled\" or \"disabled\""},
    {PLAIN("message_forward_size='0'"), "from 1 to 1048576"},
    {PLAIN("message_forward_size='1048577'"), "from 1 to 1048576"},
    {PLAIN("max_connections='16777217'"), "from 1 to 16777216"},
    {PLAIN("max_hops='1k'"), "max_hops \"1k\""},
    {PLAIN("drain_seconds='3601'"), "from 0 to 3600"},
    {"<endpoint address='192.0.2.10' encryption='disabled'/>", "needs a value for \"allow\""},
    {"<endpoint address='192.0.2.10' allow=' ' encryption='disabled'/>", "needs a value"},
    {PORT("address='192.0.2.10/24' mtu='575'"), "from 576 to 9216"},
    {PORT("address='192.0.2.10/24' mtu='9217'"), "from 576 to 9216"},
    {PORT("address='192.0.2.10/24' vlan='4095'"), "from 1 to 4094"},
    {PORT("address='192.0.2.10'"), "subnet's length"},
    {"<port device='net_af_packet0,iface=x' address='192.0.2.10/24'/>", "--vdev"},
    {LISTEN("host:4022"), "expected an IP address"},
    {MSDB("<route address='LOCAL'/>"), "needs a value for \"name\""},
    {ROUTE("address=''"), "needs a value for \"address\""},
    {ROUTE("address='host:4022'"), "does not begin with tcp://"},
    {ROUTE("address='tcp://host/path'"), "nothing but a \"/\" may follow"},
    {ROUTE("address='tcp://:4022'"), "host is missing"},
    {ROUTE("address='tcp://2001:db8::1'"), "stands in brackets"},
    {ROUTE("address='tcp://host\\SQL1'"), "only ASCII letters"},
    {ROUTE(S "address='tcp://a' mirror_address='LOCAL'"), "does not begin with tcp://"},
    {ROUTE(S "address='LOCAL' broker_instance='12'"), "not a GUID"},
    {ROUTE("address='LOCAL' lifetime='3600'"), "not a time in UTC"},
};

static const struct refusal beyond_the_schema[] = {
    {LISTEN("192.0.2.10 192.0.2.11"), "at most one IPv4 and one IPv6"},
    {PORT("address='2001:db8::1/64' mtu='1279'"), "from 1280 to 9216"},
    {PORT("address='fe80::1/64'"), "link-local"},
    {PORT("address='2001:db8::1/0'"), "from 1 to 128"},
    {PORT("address='2001:db8::1/64 2001:db8:1::1/64'"), "at most one IPv4 and one IPv6"},
    {PORT("address='192.0.2.10/24' gateway='fe80::1'"), "not on the port's subnet"},
    {PORT("address='2001:db8::1/64' gateway='fe80::1 2001:db8::2'"), "already has a gateway"},
    {STATIC_ROUTE("to='10.0.0.0/33' gateway='192.0.2.1'"), "expected an IP address or a subnet"},
    {STATIC_ROUTE("to='10.0.0.0/8' gateway='192.0.3.1'"), "not on the port's subnet"},
    {STATIC_ROUTE("to='2001:db8::/32' gateway='192.0.2.1'"), "same IP family"},
    {STATIC_ROUTE("to='10.0.0.0/8' gateway='192.0.2.10'"), "Shunt's own address"},
    {PORT("address='192.0.2.10/24'") LISTEN("[2001:db8::1]:4022"), "no <port> has an IPv6 address"},
    {ROUTE("address='LOCAL' broker_instance='" GUID_A "'"), "broker_instance needs a service"},
    {ROUTE(S "address='TRANSPORT'"), "TRANSPORT route cannot have a service"},
    {ROUTE(S "address='tcp://a' mirror_address='TCP://A:4022/'"), "same as the address"},
    {ROUTE(S "address='LOCAL' mirror_address='tcp://a'"), "beside LOCAL or TRANSPORT"},
    {ROUTE("address='TRANSPORT' mirror_address='tcp://a'"), "beside LOCAL or TRANSPORT"},
    {ROUTE("address='tcp://a' mirror_address='tcp://b'"), "mirror_address needs a service"},
    {ROUTE("address='LOCAL' remote_service_name='" ROUTE_CONFIGURATION_SERVICE
           "' broker_instance='" GUID_A "'"),
     "cannot have a broker_instance"},
    {ROUTE(S "address='LOCAL' broker_instance='00000000-0000-0000-0000-000000000000'"), "zero"},
    {ROUTE("address='tcp://a:65536'"), "from 1 to 65535"},
    {ROUTE("address='tcp://192.0.2.256'"), "not a valid IPv4 address"},
    {MSDB("<route name='ä' address='LOCAL'/>\n<route name='Ä' address='LOCAL'/>"), "used twice"},
    {"<database name='msdb'/>\n<database name='MSDB'/>", "defined twice"},
    {APP("/>\n<database name='B' broker_instance='" GUID_A "'/>"), "same broker_instance"},
    {APP("><service name='S'/></database>"), "needs an address"},
    {"<database name='B' address='tcp://b'><service name='S'/></database>", "a broker_instance"},
    {APP("address='tcp://a'><service name='S'/>\n<service name='S'/></database>"), "twice"},
    {PLAIN("") "\n" APP("address='tcp://192.0.2.10'/>"), "own <endpoint>"},
    {PLAIN("") "\n<sql_server address='tcp://192.0.2.10'/>", "own <endpoint>"},
    {APP("address='tcp://a'/><sql_server address='tcp://a'/>"), "is a <sql_server>"},
    {"<sql_server address='tcp://a'/>\n<sql_server address='tcp://A'/>", "twice"},
    {"<sql_server address='tcp://a' tds='a,1433'/>", "like db1:1433"},
    {PLAIN("") "\n" PLAIN(""), "only one <endpoint>"},
    {PLAIN("transport_allow='10.0.0.0/8 example.com'"), "\"example.com\" is not an IP address"},
    {PLAIN("learned_allow='10.0.0.0/33'"), "not an IP address or a subnet"},
    {LISTEN("0.0.0.0:4022"), "not a wildcard"},
    {GOOD_PORT "\n" LISTEN("192.0.2.1"), "a port's gateway"},
    {GOOD_PORT "\n" LISTEN("192.0.2.255"), "network or broadcast"},
    {PORT("address='192.0.2.0/24'"), "network or broadcast"},
    {PORT("address='192.0.2.10/0'"), "from 1 to 32"},
    {PORT("address='192.0.2.10/24' gateway='192.0.3.1'"), "not on the port's subnet"},
    {PORT("address='192.0.2.10/24' gateway='192.0.2.10'"), "own address"},
    {ENDPOINT(""), "set encryption=\"disabled\""},
    {ENDPOINT("encryption='required' certificate='a' key='b'"), "needs certificate, key and ca"},
    {PLAIN("certificate='host.pem'"), "cannot stand beside"},
    {GOOD_PORT "\n" PORT("address='10.0.0.1/8'"), "device p0 is used twice"},
    {GOOD_PORT "\n<port device='p1' address='192.0.2.10/25'/>", "192.0.2.10 is used twice"},
    {MSDB("<route name='r' name='s'/>"), "not well-formed XML"},
    {MSDB("<route name='&secret;'/>"), "not well-formed XML"},
};

static const char *const accepted[] = {
    "",
    GOOD_PORT LISTEN("198.51.100.1:1"),
    ENDPOINT("certificate='a' key='b' ca='c'"),
    PORT("address='192.0.2.0/31' gateway='192.0.2.1' mtu='9000'"),
    PORT("address=' 192.0.2.1/32 ' gateway='' mtu=''"),
    ENDPOINT("encryption='DISABLED' message_forwarding='' drain_seconds='0' max_hops='1048576'"),
    ROUTE("address='Tcp://[2001:db8::1]:1/' lifetime='2031-01-01 00:00:00+02:00'"),
    ROUTE("address=' local ' remote_service_name='' broker_instance='' lifetime='' "
          "mirror_address=''"),
    MSDB("<route name='r' address='LOCAL'/>") APP("><route name='r' address='LOCAL'/></database>"),
};

static xmlSchemaValidCtxt *validator;

static char *wrap(const char *inside)
{
    char *xml;
    assert_true(asprintf(&xml, "<shunt version='1'>\n%s\n</shunt>", inside) > 0);
    return xml;
}

static bool fits_schema(const char *inside)
{
    char *xml = wrap(inside);
    xmlDoc *document = xmlReadDoc((const xmlChar *)xml, NULL, NULL, 0);
    bool fits = xmlSchemaValidateDoc(validator, document) == 0;
    xmlFreeDoc(document);
    free(xml);
    return fits;
}

static struct config *load(const char *inside, struct error *error)
{
    char *xml = wrap(inside);
    struct config *config = load_text(xml, error);
    free(xml);
    return config;
}

static void expect_refusal(const struct refusal *refusal)
{
    int line = 2;
    for (const char *at = refusal->xml; *at; at++)
        line += *at == '\n';
    char place[32];
    snprintf(place, sizeof place, ":%d: ", line);
    struct error error = {"accepted"};
    if (load(refusal->xml, &error) || !strstr(error.text, place) ||
        !strstr(error.text, refusal->cause))
        fail_msg("%s\ngave: %s", refusal->xml, error.text);
}

static void mistakes_get_their_line_and_cause(void **state UNUSED)
{
    for (size_t i = 0; i < ARRAY_SIZE(against_the_schema); i++) {
        expect_refusal(&against_the_schema[i]);
        if (fits_schema(against_the_schema[i].xml))
            fail_msg("the XSD accepts %s", against_the_schema[i].xml);
    }
    for (size_t i = 0; i < ARRAY_SIZE(beyond_the_schema); i++)
        expect_refusal(&beyond_the_schema[i]);
}

static void what_loads_also_fits_the_schema(void **state UNUSED)
{
    struct error error = {"the XSD refuses it"};
    for (size_t i = 0; i < ARRAY_SIZE(accepted); i++) {
        struct config *config = load(accepted[i], &error);
        if (!config || !fits_schema(accepted[i]))
            fail_msg("%s\ngave: %s", accepted[i], error.text);
        config_free(config);
    }

    glob_t files;
    assert_int_equal(glob(SHUNT_CONFIG_DIR "/*.xml", 0, NULL, &files), 0);
    for (size_t i = 0; i < files.gl_pathc; i++) {
        struct config *config = config_load(files.gl_pathv[i], &error);
        if (!config || xmlSchemaValidateFile(validator, files.gl_pathv[i], 0) != 0)
            fail_msg("%s: %s", files.gl_pathv[i], error.text);
        config_free(config);
    }
    globfree(&files);
}

/* Counts the attributes or children that the XSD gives an element: of that name, or else all. */
static int declared(xmlXPathContext *xsd, const char *element, const char *kind, const char *name)
{
    char path[512];
    snprintf(path, sizeof path, "count(/*/*[@name='%s']//*[local-name()='%s'][@name='%s' or %s])",
             element, kind, name ?: "", name ? "false()" : "true()");
    xmlXPathObject *result = xmlXPathEval((const xmlChar *)path, xsd);
    int count = (int)result->floatval;
    xmlXPathFreeObject(result);
    return count;
}

/* The XSD has a type named after each element. */
static void the_schema_has_the_same_names(void **state UNUSED)
{
    xmlDoc *document = xmlReadFile(SHUNT_CONFIG_DIR "/shunt.xsd", NULL, 0);
    xmlXPathContext *xsd = xmlXPathNewContext(document);
    const struct xml_element *queue[32] = {loader_schema};
    for (int next = 0, end = 1; next < end; next++) {
        const struct xml_element *element = queue[next];
        int attributes = 0;
        int children = 0;
        for (const struct xml_attribute *known = element->attributes; known->name; known++) {
            assert_true(declared(xsd, element->name, "attribute", known->name));
            attributes++;
        }
        for (const struct xml_element *child = element->children; child && child->name; child++) {
            assert_int_equal(declared(xsd, element->name, "element", child->name), !child->refusal);
            if (!child->refusal)
                queue[end + children++] = child;
        }
        assert_int_equal(declared(xsd, element->name, "attribute", NULL), attributes);
        assert_int_equal(declared(xsd, element->name, "element", NULL), children);
        end += children;
    }
    xmlXPathFreeContext(xsd);
    xmlFreeDoc(document);
}

static void settings_and_their_defaults_arrive(void **state UNUSED)
{
    struct error error;
    struct config *config =
        load(GOOD_PORT "\n<endpoint\n address='192.0.2.11'\n encryption='disabled'"
                       " allow='10.0.0.0/8,\n192.0.2.7'/>"
                       "<sql_server address='tcp://a' password_file='x'/>",
             &error);
    assert_int_equal(config->port_count, 1);
    assert_string_equal(config->ports[0].device, "p0");
    assert_string_equal(ip_format(&config->ports[0].ip.routes[0].via).text, "192.0.2.1");
    assert_int_equal(config->ports[0].mtu, 1500);
    assert_string_equal(strchr(config->ports[0].place, ':'), ":2");

    const struct config_endpoint *endpoint = &config->endpoint;
    assert_string_equal(strchr(endpoint->place, ':'), ":3");
    assert_string_equal(ip_endpoints_format(&endpoint->address).text, "192.0.2.11:4022");
    assert_int_equal(endpoint->allow.count, 2);
    assert_int_equal(endpoint->message_forward_size_mb, 256);
    assert_int_equal(endpoint->max_connections, 131072);
    assert_int_equal(endpoint->max_hops, 4096);
    assert_int_equal(endpoint->drain_seconds, 5);
    assert_true(router_is_forwarding(config->router));
    assert_string_equal(config->sql_servers[0].password_file, "/proc/self/fd/x");
    config_free(config);
}

static void rows_of_sys_routes_paste_in(void **state UNUSED)
{
    struct error error;
    struct config *config = load(
        MSDB("<route name=\"AutoCreatedLocal\" route_id=\"65536\" principal_id=\"1\" "
             "address=\"LOCAL\"/><route name=\"R&amp;D\" route_id=\"65537\" principal_id=\"1\" "
             "remote_service_name=\" &lt;R&amp;D&gt;\" lifetime=\"2100-01-01T00:00:00.997\" "
             "broker_instance=\"AAAAAAAA-5C1D-4E08-B7F3-19D2C6A04E51\" address=\"TCP://Lab:4022\" "
             "mirror_address=\"\"/>"),
        &error);
    EXPECT(config, "1 forward lab", " <R&D>", GUID_A);
    assert_string_equal(router_route(config->router, 1)->name, "R&D");
    assert_int_equal(router_route(config->router, 1)->expires, 4102444800);
    config_free(config);
}

static void service_names_are_measured_in_utf16_units(void **state UNUSED)
{
    const struct {
        const char *character;
        int most;
    } widths[] = {{"x", 256}, {"注", 256}, {"😀", 128}};
    for (size_t i = 0; i < ARRAY_SIZE(widths); i++) {
        for (int count = widths[i].most; count <= widths[i].most + 1; count++) {
            char xml[2048] = "<database name='d'><route name='r' remote_service_name='";
            char *end = strchr(xml, '\0');
            for (int n = 0; n < count; n++)
                end = stpcpy(end, widths[i].character);
            stpcpy(end, "' address='LOCAL'/></database>");
            struct error error;
            struct config *config = load(xml, &error);
            assert_int_equal(config != NULL, count == widths[i].most);
            config_free(config);
        }
    }
}

static void ignore_message(void *context UNUSED, const char *format UNUSED, ...)
{
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(mistakes_get_their_line_and_cause),
        cmocka_unit_test(what_loads_also_fits_the_schema),
        cmocka_unit_test(the_schema_has_the_same_names),
        cmocka_unit_test(settings_and_their_defaults_arrive),
        cmocka_unit_test(rows_of_sys_routes_paste_in),
        cmocka_unit_test(service_names_are_measured_in_utf16_units),
    };
    xmlSchemaParserCtxt *parser = xmlSchemaNewParserCtxt(SHUNT_CONFIG_DIR "/shunt.xsd");
    xmlSchema *schema = xmlSchemaParse(parser);
    if (!schema)
        return EXIT_FAILURE;
    validator = xmlSchemaNewValidCtxt(schema);
    xmlSchemaSetValidErrors(validator, ignore_message, ignore_message, NULL);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    xmlSchemaFreeValidCtxt(validator);
    xmlSchemaFree(schema);
    xmlSchemaFreeParserCtxt(parser);
    return failures;
}

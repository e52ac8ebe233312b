/*
 * Turns the probes of SQL Servers into claims. A server that cannot be asked keeps its role for as
 * long as its broker port accepts connections. Control thread.
 */
#pragma once

#include "control/mirrors.h"

struct sql_server {
    struct key_entry entry;
    struct sql_servers *servers;
    struct channel broker_port;
    struct timer timer;
    bool is_configured;
    bool is_failing;
    char failure[256];
};

struct sql_servers {
    struct mirrors *mirrors;
    struct key_table by_address;
};

void sql_servers_init(struct sql_servers *servers, struct arena *arena, struct mirrors *mirrors);

/* With NULL, forgets them all. */
void sql_servers_configure(struct sql_servers *servers, const struct config *config);

void sql_servers_take_report(struct sql_servers *servers, const struct sql_report *report);

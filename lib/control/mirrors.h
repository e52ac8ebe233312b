/*
 * Finds the principal of each set of partners that is in use, and tells the workers
 * (docs/mirrors.md). Control thread.
 */
#pragma once

#include "control/peers.h"
#include "control/sql_probe.h"

struct mirror_partner {
    struct mirror_group *group;
    struct route_parsed_address address;
    struct peer_watch watch; /* none for a SQL Server, or for this instance without the database */
};

struct mirror_group {
    struct key_entry entry;
    struct mirrors *mirrors;
    struct role_subject subject;
    int principal;      /* an index, or ELECTION_NOBODY */
    int last_holder;    /* the principal, until it is known to have lost the role */
    int last_principal; /* even if it has lost the role */
    int published;
    bool is_tied;
    bool is_awaited;         /* a worker has asked, and needs an answer even if nothing changed */
    bool is_for_listener;    /* and so watched whether or not it is in use */
    bool is_troubled;        /* so all partners are being asked */
    uint64_t settling_until; /* 0 once the first election has been held */
    uint64_t used_at;
    struct timer timer;
    struct list stirred;
    size_t count;
    struct claim *claims;
    struct mirror_partner partners[];
};

struct mirrors {
    struct forwarder *forwarder;
    struct peers *peers;
    struct timer_wheel *timers;
    uint32_t interval_ms;
    struct key_table groups;
    struct list stirred; /* to hold an election, and be published */
    struct log_limit log;
};

void mirrors_init(struct mirrors *mirrors, struct arena *arena, struct forwarder *forwarder,
                  struct peers *peers, struct timer_wheel *timers);
void mirrors_finish(struct mirrors *mirrors);

/* At start and after each reload. */
void mirrors_configure(struct mirrors *mirrors, const struct config *config);

/* For RELAY_WATCH_PRINCIPAL. */
void mirrors_watch(struct mirrors *mirrors, uint64_t key, const struct route *route);

/* What a SQL Server said, or with NULL `roles` how much its earlier claims are now in doubt. */
void mirrors_take_sql(struct mirrors *mirrors, uint64_t address_hash, const struct tds_roles *roles,
                      enum claim_kind doubt);

/* Holds the elections that the news calls for, and tells the workers in one call. */
void mirrors_publish(struct mirrors *mirrors);

/* Whether that address is the principal of any group. */
bool mirrors_rely_on(const struct mirrors *mirrors, uint64_t address_hash);

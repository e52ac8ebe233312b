/*
 * Who is principal, and what the daemon can know of that. There are two mirrored pairs: Shunt
 * peers, which say it in ROLE frames, and SQL Servers, whose probes are played here.
 */
#pragma once

#include "peer.h"

/* Each is named by its first host. */
enum pair {
    PAIR_PEERS = HOST_PARTNER_1,
    PAIR_SERVERS = HOST_SERVER_1,
};

/* TDS queries fail before this, though the broker ports may work. */
extern uint64_t roles_probes_fail_until;

void roles_begin(void);
/* A clean change leaves just one principal. */
void roles_change(enum pair pair, bool is_clean);
/* The application of the daemon's own database, which senders ask about. */
void roles_change_database(bool is_principal);

/* For the program of a peer that can be asked. */
void roles_take_query(struct call *call, const struct frame_role *query);
void roles_take_acknowledgement(struct call *call);
void roles_take_end(struct call *call);

/* Before and after each turn of the control core. */
void roles_probe(void);
void roles_note_tick(void);

/* Whether the daemon knows that the host has no claim. */
bool roles_is_denied(enum host_id host);
/* Fails the run unless a claim of that host may have stood at some time since `since`. */
void roles_check_destination(enum pair pair, enum host_id host, uint64_t since);
/* Fails it unless the database's application has said what the daemon passes on. */
void roles_check_answer(const struct frame_role *role);

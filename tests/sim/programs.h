/*
 * What the peers run. Until the faults end, the programs that dial send at random. Afterwards they
 * send probes, again and again, until one has got through on each way.
 */
#pragma once

#include "peer.h"
#include "routes.h"

/* senders.c */
void senders_begin(void);
void senders_act(void);
/* For a case. All go on one connection. */
void senders_send(enum service_id service, uint32_t count, uint32_t body_length);
/* NULL once all probes have arrived, else a way that still lacks one. */
const char *senders_unproven(void);
bool senders_are_flushed(void);
/* They dial no more, but some send a last burst for the daemon to drain. */
void senders_retire(void);

/* receivers.c: the next hops, the mirror partners and the configuration service. */
void receivers_begin(void);

/* tunnels.c: the two ends of passthrough connections. */
void tunnels_begin(void);
void tunnels_act(void);
/* For a case. */
void tunnels_dial(enum listener_id listener);
/* After roles_note_tick. */
void tunnels_note_tick(void);
const char *tunnels_unproven(void);
/* After the daemon has drained. */
void tunnels_audit(const struct counters *counters);

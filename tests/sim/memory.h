/* The memory that runs hand on to each other, since mapping it afresh would cost more than a run.
 */
#pragma once

#include <rte_mempool.h>

/* What the daemon gets for its packets. The peers have a pool of their own. */
extern struct rte_mempool *memory_daemon_packets;
extern struct rte_mempool *memory_peer_packets;

void memory_init(void);

/* Fails the run unless every block and packet buffer has been given back. */
void memory_check_returned(void);

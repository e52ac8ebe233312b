/* One poll-mode core: the loop that joins the network, TCP and the relay. Its own thread only. */
#pragma once

#include <stdbool.h>

#include "relay/request.h"

struct worker;

/* One round: timers, a few bursts run to completion, then all that is owed. False when idle. */
bool worker_poll(struct worker *worker);

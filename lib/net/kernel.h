/*
 * The kernel interface under an af_packet or af_xdp device, of which those drivers tell nothing.
 * The thread that opened the host.
 */
#pragma once

#include <stdbool.h>

#include "base/error.h"

bool kernel_has_carrier(unsigned if_index);

/* Zero if it cannot be read. */
unsigned kernel_mtu(unsigned if_index);

/* Refuses an interface that would keep packets or their tags from af_xdp's sockets. */
bool kernel_suits_xdp(unsigned if_index, unsigned queue_count, bool needs_tags,
                      struct error *error);

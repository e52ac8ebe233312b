/* shunt explain --listener: where one client's connection would go, and why. Main thread. */
#pragma once

#include "config/config.h"

/* Returns the exit status. */
int explain_listener(const struct config *config, const struct ip_endpoint *address,
                     const struct ip_address *client, bool json);

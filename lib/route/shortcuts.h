/* Works out ahead the decisions that are the same for every message; private to lib/route. */
#pragma once

#include "route/router.h"

/* The last step of building, on the building thread. */
void shortcuts_build(struct router *router, int64_t now);

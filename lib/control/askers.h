/*
 * Answers the ROLE_QUERY frames that reach the endpoint, with what the database's application says,
 * and passes on its later changes unasked. Control thread.
 */
#pragma once

#include "control/peers.h"

struct askers {
    struct forwarder *forwarder;
    struct peers *peers;
    struct key_table table;
    struct list owed; /* an answer, or a look at whether they are still connected */
    struct timer timer;
    struct hash_secret secret;
};

void askers_init(struct askers *askers, struct arena *arena, struct forwarder *forwarder,
                 struct peers *peers);
void askers_finish(struct askers *askers);

/* For RELAY_ANSWER_ROLE. */
void askers_take_query(struct askers *askers, const struct relay_request *request);

/* After a reload, which may have moved or removed a database. */
void askers_review(struct askers *askers);

/* Sends what is owed, in one call to the workers. */
void askers_answer(struct askers *askers);

/*
 * Source ports, counted apart for each server and source address. A worker takes only ports whose
 * replies RSS would bring to it, so workers share an address without knowing of each other.
 */
#include <rte_random.h>

#include "passthrough/internal.h"

enum {
    FIRST_PORT = 1024,
    PORT_COUNT = 65536 - FIRST_PORT,
    WORD_BITS = 64,
    WORD_COUNT = PORT_COUNT / WORD_BITS,
};

/* Its key has no local port. */
struct source {
    struct passthrough_member member;
    uint32_t taken;
    uint32_t unusable; /* taken, or found to be another worker's */
    uint32_t next;     /* ports go round in turn, which leaves each unused for longest */
    uint64_t unusable_bits[WORD_COUNT];
};

size_t source_size(void)
{
    return sizeof(struct source);
}

/* There must be one. */
static uint32_t next_usable(struct source *source)
{
    uint32_t word = source->next / WORD_BITS;
    uint64_t usable = ~source->unusable_bits[word] & UINT64_MAX << source->next % WORD_BITS;
    while (!usable) {
        word = (word + 1) % WORD_COUNT;
        usable = ~source->unusable_bits[word];
    }
    uint32_t found = word * WORD_BITS + (uint32_t)__builtin_ctzll(usable);
    source->next = (found + 1) % PORT_COUNT;
    return found;
}

/* From such a port, the server's own connections to Shunt could be taken for replies. */
static bool is_listened_on(const struct config *config, const struct flow_key *key)
{
    struct ip_endpoint local = flow_local(key);
    return config_find_listener(config, &local) ||
           ip_endpoints_contain(&config->endpoint.address, &local);
}

static bool take_port(struct passthrough *pass, struct source *source, struct flow_key *key)
{
    const struct net *net = pass->with.net;
    for (uint32_t left = PORT_COUNT - source->unusable; left > 0; left--) {
        uint32_t index = next_usable(source);
        key->local_port = htons((uint16_t)(FIRST_PORT + index));
        bool is_ours = host_flow_owner(net->host, key) == net->worker;
        if (is_ours && (is_listened_on(pass->config, key) || flow_find(&net->flows, key)))
            continue; /* left usable, since the listener or the message path may give it up */
        source->unusable_bits[index / WORD_BITS] |= 1ULL << index % WORD_BITS;
        source->unusable++;
        if (is_ours) {
            source->taken++;
            return true;
        }
    }
    return false;
}

bool source_take(struct passthrough *pass, const struct config_listener *listener,
                 const struct net_path *path, struct flow_key *key, enum counter *refusal)
{
    const struct ip_address *addresses = listener->sources;
    size_t count = listener->source_count;
    if (count == 0) {
        addresses = net_source_address(pass->with.net, path, &key->remote);
        count = 1;
    }
    /* The first address is filled first, so a large pool costs nothing until it is needed. */
    for (size_t i = 0; i < count; i++) {
        key->local = addresses[i];
        key->local_port = 0;
        struct source *source = set_find(&pass->sources, key);
        if (!source && (source = set_add(&pass->sources, key)))
            source->next = (uint32_t)rte_rand_max(PORT_COUNT);
        *refusal = source ? COUNT_FLOW_NO_SOURCE_PORT : COUNT_FLOW_MAX_HOPS;
        if (source && take_port(pass, source, key))
            return true;
        if (source && source->taken == 0)
            set_remove(&pass->sources, source);
    }
    return false;
}

void source_give_back(struct passthrough *pass, const struct flow_key *key)
{
    struct source *source =
        set_find(&pass->sources, &(struct flow_key){key->remote, key->local, key->remote_port, 0});
    uint32_t index = ntohs(key->local_port) - (uint32_t)FIRST_PORT;
    source->unusable_bits[index / WORD_BITS] &= ~(1ULL << index % WORD_BITS);
    source->unusable--;
    if (--source->taken == 0)
        set_remove(&pass->sources, source);
}

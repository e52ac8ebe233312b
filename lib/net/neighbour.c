#include "net/neighbour.h"

#include "net/packet.h"

enum {
    TRUSTED_MS = 30000,
    /* RFC 1122 asks for no more than one request a second for each address. */
    REQUEST_INTERVAL_MS = 1000,
    MAX_UNANSWERED = 3,
};

void neighbour_table_init(struct neighbour_table *table, struct arena *arena,
                          const struct flow_secret *secret)
{
    flow_table_init(&table->by_address, arena, NEIGHBOUR_CAPACITY, secret);
    table->entries = arena_reserve(arena, NEIGHBOUR_CAPACITY * sizeof *table->entries);
    list_init(&table->used);
    list_init(&table->unused);
    list_init(&table->unresolved);
}

static struct neighbour *find(struct net *net, uint16_t port, const struct ip_address *address)
{
    struct flow_entry *entry = flow_find(
        &net->neighbours.by_address, &(struct flow_key){.remote = *address, .local_port = port});
    return entry ? CONTAINER_OF(entry, struct neighbour, entry) : NULL;
}

static void disown_paths(struct neighbour *neighbour)
{
    neighbour->generation = neighbour->generation + NEIGHBOUR_CAPACITY ?: NEIGHBOUR_CAPACITY;
}

static void forget(struct neighbour *neighbour)
{
    struct net *net = neighbour->net;
    net->counters->of[COUNT_PACKET_NO_NEIGHBOUR] += neighbour->waiting_count;
    net->neighbours.waiting_count -= neighbour->waiting_count;
    rte_pktmbuf_free_bulk(neighbour->waiting, neighbour->waiting_count);
    flow_remove(&net->neighbours.by_address, &neighbour->entry);
    timer_cancel(&neighbour->timer);
    disown_paths(neighbour);
    neighbour->is_known = false;
    list_remove(&neighbour->unresolved);
    list_remove(&neighbour->link);
    list_append(&net->neighbours.unused, &neighbour->link);
}

void neighbour_forget_all(struct net *net)
{
    LIST_EACH (link, &net->neighbours.used)
        forget(CONTAINER_OF(link, struct neighbour, link));
}

void neighbour_unsettle_paths(struct net *net)
{
    LIST_EACH (link, &net->neighbours.used)
        disown_paths(CONTAINER_OF(link, struct neighbour, link));
}

bool neighbour_is_elsewhere(struct net *net, uint16_t port, const struct ip_address *address,
                            const struct rte_ether_addr *mac)
{
    const struct neighbour *neighbour = find(net, port, address);
    return neighbour && neighbour->is_known && !rte_is_same_ether_addr(&neighbour->mac, mac);
}

/* Packets go on to the old MAC address while the answer is awaited. */
static void ask(struct neighbour *neighbour)
{
    struct net *net = neighbour->net;
    const struct ip_address *target = &neighbour->entry.key.remote;
    const struct ip_address *own = interface_source(&net->host->ports[neighbour->port].ip, target);
    neighbour->unanswered++;
    (ip_is_v4(target) ? arp_request : discovery_solicit)(net, neighbour->port, own, target);
    timer_set(net->timers, &neighbour->timer, net->timers->now + REQUEST_INTERVAL_MS);
}

static void age(struct timer *timer)
{
    struct neighbour *neighbour = CONTAINER_OF(timer, struct neighbour, timer);
    if (neighbour->was_used && neighbour->unanswered < MAX_UNANSWERED)
        ask(neighbour);
    else
        forget(neighbour);
}

/* One that never answered goes first, so that forged sources cannot push out real ones. */
static struct neighbour *least_needed(const struct neighbour_table *table)
{
    return list_is_empty(&table->unresolved)
               ? CONTAINER_OF(table->used.next, struct neighbour, link)
               : CONTAINER_OF(table->unresolved.next, struct neighbour, unresolved);
}

static struct neighbour *add(struct net *net, uint16_t port, const struct ip_address *address)
{
    struct neighbour_table *table = &net->neighbours;
    struct neighbour *neighbour;
    if (list_is_empty(&table->unused) && table->fresh < NEIGHBOUR_CAPACITY) {
        neighbour = &table->entries[table->fresh];
        neighbour->generation = table->fresh++;
    } else {
        if (list_is_empty(&table->unused))
            forget(least_needed(table));
        neighbour = CONTAINER_OF(list_take(&table->unused), struct neighbour, link);
    }
    *neighbour = (struct neighbour){
        .generation = neighbour->generation ?: NEIGHBOUR_CAPACITY,
        .too_large_for_ipv4 = ip_is_v4(address) ? (uint16_t)(net->host->ports[port].mtu + 1) : 0,
        .port = port,
        .entry.key = {.remote = *address, .local_port = port},
        .net = net,
        .timer.expire = age};
    flow_insert(&table->by_address, &neighbour->entry);
    list_append(&table->used, &neighbour->link);
    list_append(&table->unresolved, &neighbour->unresolved);
    return neighbour;
}

void neighbour_learn(struct net *net, uint16_t port, const struct ip_address *address,
                     const struct rte_ether_addr *mac, bool may_add)
{
    struct neighbour *neighbour = find(net, port, address);
    if (!neighbour && !may_add)
        return;
    if (!neighbour)
        neighbour = add(net, port, address);
    neighbour->mac = *mac;
    neighbour->is_known = true;
    list_remove(&neighbour->unresolved);
    neighbour->was_used = neighbour->is_doubted = false;
    neighbour->unanswered = 0;
    neighbour->confirmed_at = net->timers->now;
    timer_set(net->timers, &neighbour->timer, net->timers->now + TRUSTED_MS);
    list_remove(&neighbour->link);
    list_append(&net->neighbours.used, &neighbour->link);

    for (unsigned i = 0; i < neighbour->waiting_count; i++)
        net_send_to(net, port, mac, neighbour->waiting[i]);
    net->neighbours.waiting_count -= neighbour->waiting_count;
    neighbour->waiting_count = 0;
}

void neighbour_resolve_and_send(struct net *net, struct net_path *path,
                                const struct ip_address *remote, struct rte_mbuf *mbuf)
{
    if (path->neighbour && path->neighbour->generation != path->generation)
        net_review_path(net, path, remote);
    const struct ip_address *next_hop =
        interface_way_to(&net->host->ports[path->port].ip, remote).next_hop;
    struct neighbour *neighbour = find(net, path->port, next_hop);
    if (!neighbour) {
        neighbour = add(net, path->port, next_hop);
        ask(neighbour);
    }
    neighbour->was_used = true;
    path->neighbour = neighbour;
    path->generation = neighbour->generation;

    if (neighbour->is_known) {
        net_send_to(net, path->port, &neighbour->mac, mbuf);
    } else if (neighbour->waiting_count < NEIGHBOUR_MAX_WAITING &&
               net->neighbours.waiting_count < NEIGHBOUR_TOTAL_WAITING) {
        neighbour->waiting[neighbour->waiting_count++] = mbuf;
        net->neighbours.waiting_count++;
    } else {
        net_count(net, COUNT_PACKET_NO_NEIGHBOUR);
        rte_pktmbuf_free(mbuf);
    }
}

void neighbour_doubt(struct neighbour *neighbour)
{
    neighbour->was_used = neighbour->is_doubted = true;
    if (neighbour->unanswered == 0)
        timer_set_by(neighbour->net->timers, &neighbour->timer,
                     neighbour->confirmed_at + REQUEST_INTERVAL_MS);
}

void net_doubt_path(struct net *net UNUSED, const struct net_path *path)
{
    if (path->neighbour && path->neighbour->generation == path->generation)
        neighbour_doubt(path->neighbour);
}

/*
 * turns.h for shunt-sharing: two of the daemon's workers take turns, each on a thread of its own,
 * behind a stand-in for a NIC with RSS. A few turns under load are watched, and the cache lines
 * that one worker wrote and the other touched go to standard error. With SHUNT_ONE_QUEUE set, the
 * NIC lacks RSS, so the workers must share. A watched turn takes seconds, so time is simulated.
 */
#include <dlfcn.h>
#include <err.h>
#include <rte_eth_ring.h>
#include <rte_ethdev.h>
#include <semaphore.h>
#include <stdlib.h>

#include "net/packet.h"
#include "shunt-gen/configure.h"
#include "shunt-gen/turns.h"
#include "watch.h"
#include "worker/clock.h"
#include "worker/forwarder.h"

enum {
    WORKERS = 2,
    RING_SIZE = 4096,
    EMPTY_BUFFERS = 1024,
    MAX_POLLS = 256,
    STACK_SIZE = 64 << 20,  /* has room for a struct watch */
    FIRST_WATCHED_MS = 200, /* a turn is a millisecond */
    WATCHED_TURNS = 4,
};

/* A worker's thread, and its queue of the NIC, which the generator's thread plays. */
struct seat {
    struct turns *turns;
    struct worker *worker;
    pthread_t thread;
    sem_t may_run;
    struct watch *watch;
    uint64_t watched_packets;
    /* The way of a buffer. The worker's thread takes and frees it, as it does in a driver. */
    struct rte_ring *empty;
    struct rte_ring *receive;
    struct rte_ring *transmit;
    struct rte_ring *sent;
};

struct turns {
    struct rte_ring *from_generator;
    struct rte_ring *to_generator;
    struct rte_mempool *generator_pool;
    struct forwarder *forwarder;
    sem_t has_run;
    bool must_stop;
    struct seat seats[WORKERS];
};

static long now_ms = 1;

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names
int __wrap_clock_gettime(clockid_t clock, struct timespec *time);
bool __wrap_handshaker_start(struct handshaker *handshaker, struct error *error);
int __wrap_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info);
int __real_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info);

int __wrap_clock_gettime(clockid_t clock UNUSED, struct timespec *time)
{
    *time = (struct timespec){now_ms / MS_PER_S, now_ms % MS_PER_S * (NS_PER_S / MS_PER_S)};
    return 0;
}

/* That thread would wake during a watch, so the generator's thread does its work. */
bool __wrap_handshaker_start(struct handshaker *handshaker UNUSED, struct error *error UNUSED)
{
    return true;
}

/* Shunt polls all the queues of a device that stands on an interface. */
int __wrap_rte_eth_dev_info_get(uint16_t port, struct rte_eth_dev_info *info)
{
    int result = __real_rte_eth_dev_info_get(port, info);
    info->if_index = !getenv("SHUNT_ONE_QUEUE");
    return result;
}
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

uint64_t clock_cycles(void)
{
    return (uint64_t)now_ms * (rte_get_timer_hz() / MS_PER_S);
}

static void require(bool is_done, const char *action)
{
    if (!is_done)
        errx(EXIT_FAILURE, "cannot %s", action);
}

static struct rte_mbuf *take(struct rte_ring *ring)
{
    void *mbuf;
    return rte_ring_dequeue(ring, &mbuf) == 0 ? mbuf : NULL;
}

static void put(struct rte_ring *ring, struct rte_mbuf *mbuf)
{
    require(mbuf && rte_ring_enqueue(ring, mbuf) == 0, "queue a packet");
}

static bool is_watched(void)
{
    return now_ms >= FIRST_WATCHED_MS && now_ms < FIRST_WATCHED_MS + WATCHED_TURNS;
}

static void take_turn(const struct seat *seat)
{
    for (struct rte_mbuf *mbuf; (mbuf = take(seat->sent));)
        rte_pktmbuf_free(mbuf);
    while (rte_ring_count(seat->empty) < EMPTY_BUFFERS)
        put(seat->empty, rte_pktmbuf_alloc(seat->worker->net.host->ports[0].packets));
    for (int polls = 0; polls < MAX_POLLS && worker_poll(seat->worker); polls++)
        continue;
}

static void *sit(void *argument)
{
    struct seat *seat = argument;
    struct watch watch;
    watch.count = 0;
    seat->watch = &watch;
    require(rte_thread_register() == 0, "make a thread an lcore");
    while (sem_wait(&seat->may_run) == 0 && !seat->turns->must_stop) {
        uint64_t sent = seat->worker->counters.of[COUNT_PACKETS_SENT];
        if (is_watched()) {
            watch_begin(&watch);
            take_turn(seat);
            watch_end(&watch);
            seat->watched_packets += seat->worker->counters.of[COUNT_PACKETS_SENT] - sent;
        } else {
            take_turn(seat);
        }
        sem_post(&seat->turns->has_run);
    }
    rte_thread_unregister();
    return NULL;
}

static struct rte_mbuf *copy_packet(struct rte_mbuf *to, const struct rte_mbuf *from)
{
    require(to, "find a packet buffer");
    memcpy(rte_pktmbuf_append(to, from->data_len), rte_pktmbuf_mtod(from, void *), from->data_len);
    return to;
}

static unsigned queue_for(const struct host *host, const struct rte_mbuf *mbuf)
{
    const struct ipv4_packet *packet = rte_pktmbuf_mtod(mbuf, const struct ipv4_packet *);
    if (host->ports[0].queue_count == 1 ||
        packet->ethernet.ether_type != htons(RTE_ETHER_TYPE_IPV4))
        return 0;
    const struct tcp_header *tcp = (const struct tcp_header *)packet->payload;
    return host_flow_owner(host, &(struct flow_key){ip_from_v4(packet->ip.src_addr),
                                                    ip_from_v4(packet->ip.dst_addr),
                                                    tcp->source_port, tcp->destination_port});
}

static void run_seat(struct turns *turns, struct seat *seat)
{
    sem_post(&seat->may_run);
    sem_wait(&turns->has_run);
    for (struct rte_mbuf *mbuf; (mbuf = take(seat->transmit)); put(seat->sent, mbuf))
        put(turns->to_generator, copy_packet(rte_pktmbuf_alloc(turns->generator_pool), mbuf));
    for (void *job; rte_ring_dequeue(seat->worker->handshakes.to_do, &job) == 0;) {
        handshake_run(job);
        rte_ring_enqueue(seat->worker->handshakes.done, job);
    }
}

static void ignore_request(const struct relay_request *request UNUSED, void *argument UNUSED)
{
}

double turns_run_worker(struct turns *turns)
{
    for (struct rte_mbuf *mbuf; (mbuf = take(turns->from_generator)); rte_pktmbuf_free(mbuf)) {
        struct seat *seat = &turns->seats[queue_for(turns->seats[0].worker->net.host, mbuf)];
        turns->generator_pool = mbuf->pool;
        put(seat->receive, copy_packet(take(seat->empty), mbuf));
    }
    for (unsigned i = 0; i < WORKERS; i++)
        run_seat(turns, &turns->seats[i]);
    forwarder_collect(turns->forwarder, ignore_request, NULL);
    now_ms++;
    return 0;
}

/* In the form that addr2line takes. */
static void print_instruction(const struct access *access)
{
    Dl_info object = {.dli_fname = "?"};
    dladdr((void *)access->instruction, &object); // NOLINT(performance-no-int-to-ptr)
    fprintf(stderr, " %s by %s %#lx", access->is_write ? "written" : "read", object.dli_fname,
            access->instruction - (uintptr_t)object.dli_fbase);
}

static void report(const struct seat *seats)
{
    size_t accesses = seats[0].watch->count + seats[1].watch->count;
    size_t written = 0;
    size_t shared = 0;
    for (unsigned i = 0; i < WORKERS; i++) {
        watch_condense(seats[i].watch);
        for (size_t n = 0; n < seats[i].watch->count; n++)
            written += seats[i].watch->accesses[n].is_write;
    }
    for (size_t n = 0; n < seats[0].watch->count; n++) {
        const struct access *first = &seats[0].watch->accesses[n];
        const struct access *second = watch_find(seats[1].watch, first->line);
        if (!second || !(first->is_write || second->is_write))
            continue;
        shared++;
        fprintf(stderr, "line %#lx:", first->line);
        print_instruction(first);
        print_instruction(second);
        fputc('\n', stderr);
    }
    fprintf(stderr, "accesses=%zu written=%zu shared=%zu sent_by_first=%lu sent_by_second=%lu\n",
            accesses, written, shared, seats[0].watched_packets, seats[1].watched_packets);
}

/* The rest is left to the end of the process. */
void turns_close(struct turns *turns, bool has_failed)
{
    if (turns && !has_failed)
        report(turns->seats);
    for (unsigned i = 0; turns && i < WORKERS; i++) {
        turns->must_stop = true;
        sem_post(&turns->seats[i].may_run);
        pthread_join(turns->seats[i].thread, NULL);
    }
}

static struct rte_ring *make_ring(void)
{
    static int count;
    char name[RTE_RING_NAMESIZE];
    snprintf(name, sizeof name, "ring%d", count++);
    struct rte_ring *ring =
        rte_ring_create(name, RING_SIZE, SOCKET_ID_ANY, RING_F_SP_ENQ | RING_F_SC_DEQ);
    require(ring, "make a ring");
    return ring;
}

static void make_devices(struct turns *turns)
{
    struct rte_ring *receive[WORKERS];
    struct rte_ring *transmit[WORKERS];
    for (unsigned i = 0; i < WORKERS; i++)
        turns->seats[i] = (struct seat){.turns = turns,
                                        .empty = make_ring(),
                                        .receive = receive[i] = make_ring(),
                                        .transmit = transmit[i] = make_ring(),
                                        .sent = make_ring()};
    turns->from_generator = make_ring();
    turns->to_generator = make_ring();
    require(rte_eth_from_rings("forwarder", receive, WORKERS, transmit, WORKERS, 0) >= 0 &&
                rte_eth_from_rings("generator", &turns->to_generator, 1, &turns->from_generator, 1,
                                   0) >= 0,
            "make the ring devices");
}

static uint16_t receive_burst(void *ring, struct rte_mbuf **mbufs, uint16_t count)
{
    return (uint16_t)rte_ring_dequeue_burst(ring, (void **)mbufs, count, NULL);
}

static uint16_t transmit_burst(void *ring, struct rte_mbuf **mbufs, uint16_t count)
{
    return (uint16_t)rte_ring_enqueue_burst(ring, (void **)mbufs, count, NULL);
}

/* DPDK's ring driver counts the packets of all its queues in one cache line. */
static void leave_out_ring_driver(const struct turns *turns, uint16_t port)
{
    struct rte_eth_fp_ops *driver = &rte_eth_fp_ops[port];
    driver->rx_pkt_burst = receive_burst;
    driver->tx_pkt_burst = transmit_burst;
    for (unsigned i = 0; i < WORKERS; i++) {
        driver->rxq.data[i] = turns->seats[i].receive;
        driver->txq.data[i] = turns->seats[i].transmit;
    }
}

static void start_seat(struct turns *turns, unsigned index)
{
    struct seat *seat = &turns->seats[index];
    seat->worker = forwarder_worker(turns->forwarder, index);
    sem_init(&seat->may_run, 0, 0);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_SIZE);
    require(pthread_create(&seat->thread, &attributes, sit, seat) == 0, "start a thread");
    pthread_attr_destroy(&attributes);
    sem_post(&seat->may_run);
    sem_wait(&turns->has_run);
}

struct turns *turns_open(const struct workload *workload, struct error *error)
{
    static struct turns turns;
    make_devices(&turns);
    struct config *config = configure_for(workload, TURNS_FORWARDER_DEVICE, error);
    if (!config ||
        !(turns.forwarder = forwarder_create(config, (unsigned[WORKERS]){0}, WORKERS, error)))
        return NULL;
    leave_out_ring_driver(&turns, forwarder_worker(turns.forwarder, 0)->net.host->ports[0].id);
    sem_init(&turns.has_run, 0, 0);
    for (unsigned i = 0; i < WORKERS; i++)
        start_seat(&turns, i);
    return &turns;
}

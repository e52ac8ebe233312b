/* Bytes that came before their turn. They are copied, so that no packet buffer is held. */
#include "tcp/internal.h"

enum {
    MAX_RUNS = 64,
    SACK_BLOCKS_SENT = 3, /* what fits beside timestamps */
};

struct run {
    uint32_t start;
    struct byte_queue bytes;
};

/* Lives in a chunk, and only while there is a gap. Runs ascend, and do not touch. */
struct tcp_reassembly {
    uint32_t count;
    uint32_t latest; /* start of the segment that came last */
    struct run runs[MAX_RUNS];
};

static_assert(sizeof(struct tcp_reassembly) <= CHUNK_SIZE, "it is kept in a chunk");

static uint32_t end_of(const struct run *run)
{
    return run->start + (uint32_t)run->bytes.length;
}

static void remove_run(struct tcp_reassembly *gaps, uint32_t index)
{
    gaps->count--;
    memmove(&gaps->runs[index], &gaps->runs[index + 1], (gaps->count - index) * sizeof(struct run));
}

static void drop_before(struct run *run, struct pool *chunks, uint32_t seq)
{
    uint32_t length = seq_min(seq_max(seq, run->start), end_of(run)) - run->start;
    byte_queue_drop(&run->bytes, chunks, length);
    run->start += length;
}

static void absorb_following(struct tcp_reassembly *gaps, struct pool *chunks, uint32_t index)
{
    struct run *run = &gaps->runs[index];
    while (index + 1 < gaps->count && !seq_before(end_of(run), run[1].start)) {
        drop_before(&run[1], chunks, end_of(run));
        byte_queue_splice(&run->bytes, &run[1].bytes);
        remove_run(gaps, index + 1);
    }
}

static bool store(struct tcp_reassembly *gaps, struct pool *chunks, uint32_t seq,
                  const uint8_t *bytes, uint32_t length)
{
    uint32_t index = 0;
    while (index < gaps->count && seq_before(end_of(&gaps->runs[index]), seq))
        index++;
    struct run *run = &gaps->runs[index];
    if (index < gaps->count && !seq_before(seq, run->start)) {
        uint32_t known = MIN(end_of(run) - seq, length);
        if (!byte_queue_append(&run->bytes, chunks, bytes + known, length - known))
            return false;
    } else {
        struct run added = {.start = seq};
        if (gaps->count == MAX_RUNS || !byte_queue_append(&added.bytes, chunks, bytes, length))
            return false;
        memmove(run + 1, run, (gaps->count++ - index) * sizeof *run);
        *run = added;
    }
    gaps->latest = seq;
    absorb_following(gaps, chunks, index);
    return true;
}

void tcp_reassembly_add(struct tcp_conn *conn, uint32_t seq, const uint8_t *bytes, uint32_t length)
{
    struct pool *chunks = conn->stack->with.reassembly_chunks;
    tcp_count(conn->stack, COUNT_TCP_OUT_OF_ORDER);
    if (!conn->reassembly && (conn->reassembly = pool_get(chunks)))
        conn->reassembly->count = conn->reassembly->latest = 0;
    if (conn->reassembly && store(conn->reassembly, chunks, seq, bytes, length))
        return;
    tcp_count(conn->stack, COUNT_PACKET_NO_MEMORY);
    if (conn->reassembly && conn->reassembly->count == 0)
        tcp_reassembly_free(conn);
}

void tcp_reassembly_deliver(struct tcp_conn *conn)
{
    struct tcp_reassembly *gaps = conn->reassembly;
    while (gaps->count > 0) {
        struct run *run = &gaps->runs[0];
        if (seq_before(conn->rcv_nxt, run->start) || conn->state == TCP_STATE_CLOSED)
            return;
        drop_before(run, conn->stack->with.reassembly_chunks, conn->rcv_nxt);
        if (run->bytes.length == 0) {
            remove_run(gaps, 0);
            continue;
        }
        uint32_t length;
        uint8_t *bytes = byte_queue_front(&run->bytes, &length);
        uint32_t taken = conn->handler->receive(conn, bytes, length, false);
        conn->rcv_nxt += taken;
        /* The rest is given up; the peer sends it again after its timeout. */
        if (taken < length)
            break;
    }
    tcp_reassembly_free(conn);
}

static void describe_run(const struct tcp_conn *conn, const struct run *run,
                         struct tcp_options *options)
{
    if (options->sack_count < SACK_BLOCKS_SENT && seq_before(conn->rcv_nxt, run->start))
        options->sacks[options->sack_count++] = (struct seq_range){run->start, end_of(run)};
}

/* RFC 2018: first the run that grew last. Its neighbours below are those reported lately. */
void tcp_reassembly_describe(const struct tcp_conn *conn, struct tcp_options *options)
{
    const struct tcp_reassembly *gaps = conn->reassembly;
    uint32_t latest = 0;
    while (latest + 1 < gaps->count && !seq_before(gaps->latest, gaps->runs[latest + 1].start))
        latest++;
    for (uint32_t i = 0; i < gaps->count; i++)
        describe_run(conn, &gaps->runs[i <= latest ? latest - i : i], options);
}

void tcp_reassembly_free(struct tcp_conn *conn)
{
    struct tcp_reassembly *gaps = conn->reassembly;
    if (!gaps)
        return;
    for (uint32_t i = 0; i < gaps->count; i++)
        byte_queue_clear(&gaps->runs[i].bytes, conn->stack->with.reassembly_chunks);
    pool_put(conn->stack->with.reassembly_chunks, gaps);
    conn->reassembly = NULL;
}

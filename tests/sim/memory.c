#include "memory.h"

#include <malloc.h>
#include <rte_mbuf.h>
#include <sys/mman.h>

#include "base/arena.h"
#include "sim.h"

enum {
    PAGE = 4096,
    MAX_BLOCKS = 1024,
    LARGEST_BLOCK = 256 << 20,
    PACKETS = 8191,
    PACKET_CACHE = 256,
};

struct block {
    char *start;
    size_t size;
    bool is_in_use;
};

struct rte_mempool *memory_daemon_packets;
struct rte_mempool *memory_peer_packets;
static struct block blocks[MAX_BLOCKS];
static struct block *blocks_end = blocks;

/* A worker reserves over 100 MB and touches little of it. */
static void clear_touched_pages(const struct block *block)
{
    static unsigned char is_resident[LARGEST_BLOCK / PAGE];
    size_t pages = block->size / PAGE;
    SIM_REQUIRE(mincore(block->start, block->size, is_resident) == 0, "mincore: %m");
    for (unsigned char *page = is_resident;
         (page = memchr(page, 1, pages - (size_t)(page - is_resident))); page++)
        memset(block->start + (page - is_resident) * PAGE, 0, PAGE);
}

static void *allocate(size_t size, int numa_node UNUSED)
{
    size = howmany(MAX(size, 1), PAGE) * PAGE;
    struct block *block = blocks;
    while (block < blocks_end && (block->is_in_use || block->size != size))
        block++;
    if (block == blocks_end) {
        SIM_REQUIRE(block < blocks + MAX_BLOCKS && size <= LARGEST_BLOCK, "too much memory");
        *blocks_end++ = (struct block){
            .start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
            .size = size};
        SIM_REQUIRE(block->start != MAP_FAILED, "mmap: %m");
        madvise(block->start, size, MADV_NOHUGEPAGE);
        /* A page that is swapped out would be missed. Where locking is allowed, none is. */
        mlock2(block->start, size, MLOCK_ONFAULT);
    }
    clear_touched_pages(block);
    block->is_in_use = true;
    return block->start;
}

static void release(void *start, size_t size UNUSED)
{
    for (struct block *block = blocks; block < blocks_end; block++)
        block->is_in_use &= block->start != start;
}

struct arena __wrap_arena_on_heap(void)
{
    return (struct arena){.allocate = allocate, .release = release};
}

void *__wrap_rte_zmalloc_socket(const char *type UNUSED, size_t size, unsigned align UNUSED,
                                int numa_node)
{
    return allocate(size, numa_node);
}

/* Or the daemon would map its blocks again, in search of huge pages. */
int __wrap_rte_eal_has_hugepages(void)
{
    return 1;
}

void __wrap_rte_free(void *start)
{
    release(start, 0);
}

struct rte_mempool *__real_rte_pktmbuf_pool_create(const char *name, unsigned count, unsigned cache,
                                                   uint16_t private_size, uint16_t buffer_size,
                                                   int numa_node);

struct rte_mempool *__wrap_rte_pktmbuf_pool_create(const char *name UNUSED, unsigned count UNUSED,
                                                   unsigned cache UNUSED,
                                                   uint16_t private_size UNUSED,
                                                   uint16_t buffer_size, int numa_node UNUSED)
{
    return buffer_size <= RTE_MBUF_DEFAULT_BUF_SIZE ? memory_daemon_packets : NULL;
}

void __wrap_rte_mempool_free(struct rte_mempool *pool UNUSED)
{
}

static struct rte_mempool *make_packets(const char *name)
{
    struct rte_mempool *pool = __real_rte_pktmbuf_pool_create(
        name, PACKETS, PACKET_CACHE, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    SIM_REQUIRE(pool, "no memory for packets");
    return pool;
}

void memory_init(void)
{
    mallopt(M_TRIM_THRESHOLD, LARGEST_BLOCK);
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    memory_daemon_packets = make_packets("daemon");
    memory_peer_packets = make_packets("peers");
}

/* rte_mempool_avail_count stops at the pool's size, which would hide a double free. */
static void check_packets(struct rte_mempool *pool)
{
    unsigned count = rte_mempool_get_ops(pool->ops_index)->get_count(pool) +
                     rte_mempool_default_cache(pool, rte_lcore_id())->len;
    SIM_REQUIRE(count == PACKETS, "%u of %d packet buffers are back in pool \"%s\"", count, PACKETS,
                pool->name);
}

void memory_check_returned(void)
{
    check_packets(memory_daemon_packets);
    check_packets(memory_peer_packets);
    for (const struct block *block = blocks; block < blocks_end; block++)
        SIM_REQUIRE(!block->is_in_use, "a block of %zu bytes was not freed", block->size);
}

#include "passthrough/report_hops.h"

#include "passthrough/internal.h"

static void *next_member(struct passthrough_hop_slice *slice, const struct passthrough_set *set)
{
    if (slice->row_count == PASSTHROUGH_HOP_ROWS)
        return NULL;
    return pool_walk_next(&slice->walk, &set->pool, offsetof(struct passthrough_member, link));
}

static bool is_down(struct passthrough *pass, const struct target *target)
{
    return target_is_down(pass, &(struct route_address){.hash = target->hop_hash});
}

static const char *last_error(const struct target *target)
{
    if (target->answered_at != 0 && target->address_count == 0)
        return "its name did not resolve";
    for (unsigned i = 0; i < target->address_count; i++)
        if (target->failed_at[i] != 0)
            return "a passthrough connection was refused or not answered";
    return NULL;
}

void passthrough_report_targets(struct passthrough *pass, struct passthrough_hop_slice *slice)
{
    for (const struct target *target; (target = next_member(slice, &pass->targets));) {
        struct passthrough_hop_row *row = &slice->rows[slice->row_count++];
        *row = (struct passthrough_hop_row){.port = target->port,
                                            .is_down = is_down(pass, target),
                                            .last_error = last_error(target)};
        memcpy(row->host, target->host, sizeof row->host);
    }
}

void passthrough_report_ways(struct passthrough *pass, struct passthrough_hop_slice *slice)
{
    for (const struct way *way; (way = next_member(slice, &pass->ways));) {
        struct passthrough_hop_row *row = &slice->rows[slice->row_count++];
        *row = (struct passthrough_hop_row){.port = ntohs(way->member.entry.key.remote_port),
                                            .flows = way->open_flows};
        memcpy(row->host, way->host, sizeof row->host);
    }
}

size_t passthrough_report_down(struct passthrough *pass, uint64_t *hashes, size_t capacity)
{
    size_t count = 0;
    LIST_EACH (link, &pass->targets.all) {
        const struct target *target = CONTAINER_OF(link, struct target, member.link);
        if (is_down(pass, target) && count < capacity)
            hashes[count++] = target->hop_hash;
    }
    return count;
}

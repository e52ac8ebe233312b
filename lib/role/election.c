#include "role/election.h"

void claim_take_answer(struct claim *claim, bool is_principal, uint64_t epoch, uint64_t now)
{
    bool is_as_before = (claim->kind >= CLAIM_YES) == is_principal && claim->epoch == epoch;
    *claim = (struct claim){.kind = is_principal ? CLAIM_YES : CLAIM_NO,
                            .epoch = epoch,
                            .heard_at = now,
                            .since = is_as_before ? claim->since : now};
}

void claim_doubt(struct claim *claim, enum claim_kind kind)
{
    if (kind == CLAIM_OVERDUE)
        claim->kind = claim->kind == CLAIM_YES ? kind : claim->kind;
    else
        claim->kind = claim->kind >= CLAIM_YES ? kind : CLAIM_SILENT;
}

static bool unseats(const struct claim *rival, const struct claim *holder)
{
    if (rival->epoch != holder->epoch)
        return rival->epoch > holder->epoch;
    /* One late answer must not settle a tie that the holder has been winning. */
    return holder->kind == CLAIM_PRESUMED ||
           (holder->kind == CLAIM_OVERDUE && rival->since > holder->heard_at);
}

struct election elect(const struct claim *claims, size_t count, int principal, uint64_t fresh_after)
{
    struct election rivals = {.principal = ELECTION_NOBODY};
    for (int i = 0; i < (int)count; i++) {
        const struct claim *claim = &claims[i];
        if (i == principal || claim->kind != CLAIM_YES || claim->heard_at < fresh_after)
            continue;
        if (rivals.principal == ELECTION_NOBODY || claim->epoch > claims[rivals.principal].epoch)
            rivals = (struct election){.principal = i};
        else if (claim->epoch == claims[rivals.principal].epoch)
            rivals.is_tied = true;
    }

    if (principal != ELECTION_NOBODY && claims[principal].kind >= CLAIM_YES) {
        if (rivals.principal == ELECTION_NOBODY)
            return (struct election){principal, false};
        const struct claim *rival = &claims[rivals.principal];
        if (!unseats(rival, &claims[principal]))
            return (struct election){principal, rival->epoch == claims[principal].epoch};
    }
    return rivals.is_tied ? (struct election){ELECTION_NOBODY, true} : rivals;
}

const char *claim_name(enum claim_kind kind)
{
    static const char *const names[] = {
        [CLAIM_UNKNOWN] = "unknown", [CLAIM_SILENT] = "unreachable", [CLAIM_NO] = "mirror",
        [CLAIM_YES] = "principal",   [CLAIM_OVERDUE] = "overdue",    [CLAIM_PRESUMED] = "presumed",
    };
    return names[kind];
}

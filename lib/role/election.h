/* Which partner is principal, given what each has said (docs/mirrors.md). No shared state. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum claim_kind {
    CLAIM_UNKNOWN, /* not heard from yet */
    CLAIM_SILENT,  /* cannot be reached */
    CLAIM_NO,
    CLAIM_YES,
    CLAIM_OVERDUE,  /* said yes last time, and its next answer is late */
    CLAIM_PRESUMED, /* said yes last time; cannot be asked now, but its broker port works */
};

struct claim {
    enum claim_kind kind;
    uint64_t epoch;
    uint64_t heard_at;
    uint64_t since; /* when it first gave this answer */
};

enum {
    ELECTION_NOBODY = -1,
};

struct election {
    int principal; /* an index, or ELECTION_NOBODY */
    bool is_tied;  /* several claim the role with the highest epoch */
};

void claim_take_answer(struct claim *claim, bool is_principal, uint64_t epoch, uint64_t now);

/* Weakens a claim to the role to `kind`. Any other claim becomes silent, unless merely late. */
void claim_doubt(struct claim *claim, enum claim_kind kind);

/* A partner takes the role only by a claim heard at `fresh_after` or later. */
struct election elect(const struct claim *claims, size_t count, int principal,
                      uint64_t fresh_after);

const char *claim_name(enum claim_kind kind);

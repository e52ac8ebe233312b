/* What runs are meant to reach. Each is counted where it takes effect, so that no check is idle. */
#pragma once

#include <stdint.h>

#define EACH_SIGHT(X)                                                                              \
    X(LOSS, "fault: a packet is lost")                                                             \
    X(DUPLICATE, "fault: a packet is doubled")                                                     \
    X(CORRUPTION, "fault: a packet is corrupted")                                                  \
    X(DETOUR, "fault: a packet is delayed")                                                        \
    X(OVERTAKEN, "fault: a packet is overtaken")                                                   \
    X(PARTITION, "fault: a packet meets a partition")                                              \
    X(ZERO_WINDOW, "fault: a peer offers no window")                                               \
    X(RESET, "fault: a peer resets a connection")                                                  \
    X(CLOSE, "fault: a peer closes a connection")                                                  \
    X(CRASH, "fault: a peer's program dies")                                                       \
    X(RESTART, "fault: a peer's host restarts")                                                    \
    X(NEW_MAC, "fault: a peer changes its MAC address")                                            \
    X(RELOAD, "fault: a reload")                                                                   \
    X(ROLE_CHANGE, "fault: roles change")                                                          \
    X(NO_PRINCIPAL, "fault: no partner is principal")                                              \
    X(STALE_PRINCIPAL, "fault: two are, in different epochs")                                      \
    X(TIE, "fault: two are, in one epoch")                                                         \
    X(FAILED_PROBE, "fault: a SQL Server cannot be asked")                                         \
    X(FAILED_LOOK_UP, "fault: a name does not resolve")                                            \
    X(SEQUENCE_WRAP, "fault: a sequence number wraps")                                             \
    X(CLOCK_WRAP, "fault: the clock passes 2^32 ms")                                               \
    X(DRY_POOL, "fault: a pool is left with nothing")                                              \
    X(NO_PACKET_BUFFER, "fault: a packet finds no buffer")                                         \
    X(FROZEN_WORKER, "fault: a worker gets no CPU")                                                \
    X(FROZEN_CONTROL, "fault: the control core gets no CPU")                                       \
    X(JAM, "fault: the port sends nothing")                                                        \
    X(ARRIVAL, "check: a message's bytes and destination")                                         \
    X(SUCCESSION, "check: its order after another")                                                \
    X(MUST_ARRIVE, "check: one that nothing may drop")                                             \
    X(ONE_CLAIMANT, "check: a destination while the other partner denies the role")                \
    X(ROLE_ANSWER, "check: a role that the daemon passes on")                                      \
    X(TUNNEL_COMPLETE, "check: a passthrough connection, to its end")                              \
    X(FENCE_TO, "check: one that leads to a deposed SQL Server")                                   \
    X(FENCE_FROM, "check: one that comes from it")                                                 \
    X(REPEAT, "outcome: a message arrives twice")                                                  \
    X(EXCUSED_ORDER, "outcome: one from a broken connection arrives out of turn")                  \
    X(LEARNED, "outcome: one takes a learned route")                                               \
    X(FAILOVER, "outcome: messages move to the other partner")                                     \
    X(SQL_FAILOVER, "outcome: passthrough connections do")

enum sight {
#define SIGHT_ID(id, text) SIGHT_##id,
    EACH_SIGHT(SIGHT_ID)
#undef SIGHT_ID
    SIGHT_COUNT
};

/* Of the present run. */
extern uint64_t sim_sights[SIGHT_COUNT];

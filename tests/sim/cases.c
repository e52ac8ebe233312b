#include "cases.h"

#include "daemon.h"
#include "programs.h"
#include "roles.h"
#include "run.h"

/* What waited for the stand-in used to follow, once that failed, behind later messages. */
static void address_returns(void)
{
    wire_links[HOST_HOP_B].cut_until[TO_PEER] = sim.now + 2500;
    peer_crash(HOST_HOP_B, sim.now + 4000);
    peer_crash(HOST_HOP_A, sim.now + 300);
    senders_send(SERVICE_SPARE, 30, 100);
    run_for(1500);
    senders_send(SERVICE_SPARE, 30, 100);
    run_for(2500);
}

/* What had moved already was looked at again, and meanwhile the rest moved in ahead of it. */
static void routes_change_twice(void)
{
    peer_crash(HOST_HOP_A, sim.now + 2000);
    peer_crash(HOST_HOP_B, sim.now + 2000);
    routes_move(HOST_HOP_A);
    daemon_reload();
    senders_send(SERVICE_MOVING, 100, 1000);
    senders_send(SERVICE_BALANCED, 100, 1000);
    run_for(1000);
    sim.has_slow_workers = true;
    routes_move(HOST_HOP_B);
    for (int reloads = 0; reloads < 3; reloads++) {
        daemon_reload();
        run_for(10);
    }
    run_for(1000);
}

/* The old principal's SYN-ACK came before the handshake was looked at again, and the flow stayed.
 */
static void failover_in_handshake(void)
{
    wire_links[HOST_CLIENT].delay_ms = 0;
    wire_links[HOST_SERVER_1].delay_ms = wire_links[HOST_SERVER_2].delay_ms = 20;
    for (int round = 0; round < 6; round++) {
        run_for(500);
        tunnels_dial(LISTENER_MIRRORED);
        run_for(10);
        for (unsigned i = 0; i < sim.worker_count; i++)
            shuntd.worker_frozen_until[i] = sim.now + 400;
        roles_change(PAIR_SERVERS, true);
    }
    run_for(1000);
}

const struct sim_case sim_cases[] = {
    {"address-returns", address_returns},
    {"routes-change-twice", routes_change_twice},
    {"failover-in-handshake", failover_in_handshake},
};
const size_t sim_case_count = ARRAY_SIZE(sim_cases);

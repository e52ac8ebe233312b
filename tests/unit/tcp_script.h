/*
 * A peer that a test plays by hand against the rig's stack. Numbers count data bytes from zero in
 * each direction, so a SYN is at -1.
 */
#pragma once

#include "tcp_rig.h"
#include "unit.h"

enum {
    PEER_ISS = 1000,
    MSS = 1000,
};

extern struct rig *rig;
extern uint32_t base;     /* the stack's first data byte */
extern bool is_mid_round; /* no flush follows the peer's segments */
extern uint8_t payload[64 * MSS];

#define PEER(...) send_with_options((struct tcp_fields){__VA_ARGS__}, NULL, 0)
#define PEER_ACK(...) PEER(.flags = TCP_ACK, .window = 60000, __VA_ARGS__)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

/* `raw` follows the options that `in` has. */
void send_with_options(struct tcp_fields in, const uint8_t *raw, uint32_t raw_length);
struct tcp_fields take_sent(void);
struct tcp_fields expect(uint8_t flags, uint32_t seq, uint32_t length);
void expect_ack(uint32_t ack);
void expect_silence(void);
void expect_end(enum tcp_end end);
unsigned skip_sent(void);
void accept_with(struct tcp_options options);
void accept_with_sack(void);
void write_segments(uint32_t count);
void dial(void);
int set_up(void **state);
int tear_down(void **state);

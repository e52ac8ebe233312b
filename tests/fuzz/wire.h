/* Ethernet frames into and out of the station, in IPv4 and IPv6. */
#pragma once

#include "net/flow.h"
#include "station.h"

enum {
    WIRE_MAX_FRAME = 1514,
    WIRE_MAX_PAYLOAD = 1460, /* of an IP packet of either family */
};

/* The key is as Shunt sees it. */
struct wire_packet {
    struct flow_key key;
    uint8_t protocol;
    uint8_t *header; /* IP's; only when read */
    uint8_t *payload;
    uint32_t length;
};

void wire_open(const struct port *port);

/* These two address the frame to the port. The first writes the checksums, the second if asked. */
void wire_send(const struct wire_packet *packet);
void wire_send_frame(struct input bytes, bool must_mend);

/* The slack after each frame is poisoned until this is called, as buffers are then reused. */
void wire_end_burst(void);

/* Passes on each IP packet that the station has sent, and each address that it asks for. */
void wire_receive_all(void (*take)(const struct wire_packet *packet),
                      void (*answer)(uint16_t port, const struct ip_address *address));

bool wire_has_good_checksum(const struct wire_packet *packet);

/* Whether every buffer is back in its pool. */
bool wire_is_whole(void);

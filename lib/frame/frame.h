/*
 * The frame format, version 1 (docs/frames.md). The structures lie over received bytes at any
 * alignment. Any thread.
 */
#pragma once

#include <assert.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"
#include "base/guid.h"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "frames are read in place");

enum {
    FRAME_VERSION = 1,
    FRAME_MAX_LENGTH = 65536,
    FRAME_MAX_NAME = 768,
    FRAME_INITIAL_HOPS = 32,
};

enum frame_type {
    FRAME_HELLO = 1,
    FRAME_DATA,
    FRAME_ACK,
    FRAME_END,
    FRAME_ERROR,
    FRAME_ROLE_QUERY,
    FRAME_ROLE,
};

enum frame_flag {
    FRAME_HELLO_ANSWER_HERE = 1,
    FRAME_ROLE_PRINCIPAL = 1,
    FRAME_FROM_TARGET = 1,
    FRAME_MORE_FRAGMENTS = 2,
    FRAME_PINNED = 4,
};

struct WIRE_LAYOUT frame_header {
    uint32_t length;
    uint8_t type;
    uint8_t flags;
    uint8_t hops_left;
    uint8_t zero;
};

struct WIRE_LAYOUT frame_hello {
    struct frame_header header;
    char magic[4];
    uint16_t version;
    uint16_t database_length; /* the name follows */
};

/* ROLE_QUERY and ROLE. */
struct WIRE_LAYOUT frame_role {
    struct frame_header header;
    struct guid broker_instance;
    uint64_t epoch;
    char service[];
};

/* DATA, ACK, END and ERROR. */
struct WIRE_LAYOUT frame_message {
    struct frame_header header;
    uint32_t time_to_live_ms;
    uint32_t fragment;
    struct guid conversation;
    struct guid to_broker_instance;
    struct guid from_broker_instance;
    uint64_t sequence;
    uint16_t to_service_length;
    uint16_t from_service_length;
    uint16_t contract_length;
    uint16_t message_type_length;
    char names[]; /* those four, then the body */
};

static_assert(sizeof(struct frame_message) == 80, "the layout is fixed");

enum frame_fault {
    FRAME_OK,
    FRAME_NOT_HELLO,
    FRAME_BAD_LENGTH,
    FRAME_UNKNOWN_TYPE,
    FRAME_RESERVED_SET,
    FRAME_BAD_NAME_LENGTH,
    FRAME_BAD_VERSION,
    FRAME_OUT_OF_PLACE,
};

const char *frame_fault_text(enum frame_fault fault);

static inline bool frame_is_message(const struct frame_header *header)
{
    return header->type >= FRAME_DATA && header->type <= FRAME_ERROR;
}

/* Judges a frame by its first eight bytes, so that nobody waits for the rest of a bad one. */
static inline enum frame_fault frame_check_header(const struct frame_header *header)
{
    if (UNLIKELY(header->length < sizeof *header || header->length > FRAME_MAX_LENGTH))
        return FRAME_BAD_LENGTH;
    if (UNLIKELY(header->type < FRAME_HELLO || header->type > FRAME_ROLE))
        return FRAME_UNKNOWN_TYPE;
    return UNLIKELY(header->zero != 0) ? FRAME_RESERVED_SET : FRAME_OK;
}

/* The same in a stream, which has a HELLO first and only then. */
static inline enum frame_fault frame_check_start(const struct frame_header *header, bool is_greeted)
{
    enum frame_fault fault = frame_check_header(header);
    bool is_hello = header->type == FRAME_HELLO;
    if (!is_greeted)
        return fault == FRAME_OK && is_hello ? FRAME_OK : FRAME_NOT_HELLO;
    return fault == FRAME_OK && is_hello ? FRAME_OUT_OF_PLACE : fault;
}

static inline uint32_t frame_body_offset(const struct frame_message *message)
{
    return (uint32_t)sizeof *message + message->to_service_length + message->from_service_length +
           message->contract_length + message->message_type_length;
}

/* The checks below take a whole frame whose header has passed. */

static inline enum frame_fault frame_check_message(const struct frame_message *message)
{
    if (UNLIKELY(message->header.length < sizeof *message))
        return FRAME_BAD_LENGTH;
    /* All four lengths at once: one that is too long has, or here gets, its top bit. */
    const uint64_t each = 0x0001000100010001;
    uint64_t lengths;
    memcpy(&lengths, (const char *)message + offsetof(struct frame_message, to_service_length),
           sizeof lengths);
    if (UNLIKELY(message->to_service_length == 0 ||
                 (lengths | (lengths + each * (INT16_MAX - FRAME_MAX_NAME))) & each << 15 ||
                 sizeof *message + (lengths * each >> 48) > message->header.length))
        return FRAME_BAD_NAME_LENGTH;
    return FRAME_OK;
}

static inline uint16_t frame_role_service_length(const struct frame_role *role)
{
    return (uint16_t)(role->header.length - sizeof *role);
}

enum frame_fault frame_check_hello(const struct frame_hello *hello);
enum frame_fault frame_check_role(const struct frame_role *role);

static inline enum frame_fault frame_check_whole(const struct frame_header *frame)
{
    if (frame_is_message(frame))
        return frame_check_message((const struct frame_message *)frame);
    return frame->type == FRAME_HELLO ? frame_check_hello((const struct frame_hello *)frame)
                                      : frame_check_role((const struct frame_role *)frame);
}

/* The fixed part of a HELLO; the caller sends `database_length` bytes of name after it. */
struct frame_hello frame_make_hello(uint8_t flags, uint16_t database_length);

/* Room for any ROLE_QUERY or ROLE. */
union frame_role_room {
    struct frame_role frame;
    char bytes[sizeof(struct frame_role) + FRAME_MAX_NAME];
};

/* A query, which a caller turns into an answer by setting type, flags and epoch. */
struct frame_role *frame_make_role_query(union frame_role_room *room,
                                         const struct guid *broker_instance, const char *service,
                                         uint16_t service_length);

union frame_message_room {
    struct frame_message frame;
    char bytes[FRAME_MAX_LENGTH];
};

/*
 * A message with all its hops and no other field set. `names` are the to service, from service,
 * contract and message type. They and the body must fit.
 */
struct frame_message *frame_make_message(union frame_message_room *room, enum frame_type type,
                                         const char *const names[4], const void *body,
                                         size_t body_length);

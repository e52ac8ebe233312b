#include "control/notice.h"
#include "ledger.h"
#include "programs.h"
#include "roles.h"

static void take_frame(struct call *call, const struct frame_header *frame)
{
    if (frame->type == FRAME_ROLE_QUERY)
        roles_take_query(call, (const struct frame_role *)frame);
    else
        ledger_receive(call, frame);
}

static void answer(struct call *call, const struct frame_message *request, enum frame_type type,
                   const char *body)
{
    static union frame_message_room room;
    const char *names[] = {NOTICE_SENDER, "", NOTICE_CONTRACT, *body ? NOTICE_ROUTES : ""};
    struct frame_message *message = frame_make_message(&room, type, names, body, strlen(body));
    message->conversation = request->conversation;
    message->time_to_live_ms = request->time_to_live_ms;
    message->sequence = type != FRAME_DATA;
    call_write(call, message, message->header.length);
}

static void advise(struct call *call, const struct frame_header *frame)
{
    const struct frame_message *request = (const struct frame_message *)frame;
    SIM_REQUIRE(frame_is_message(frame) &&
                    memmem(frame, frame->length, NOTICE_SENDER, strlen(NOTICE_SENDER)),
                "the configuration service got a frame that is not for it");
    if (frame->type != FRAME_DATA || !call_is_writable(call))
        return;
    if (memmem(frame, frame->length, ">Learned<", strlen(">Learned<")))
        answer(call, request, FRAME_DATA,
               "<route remote_service_name='Learned' address='tcp://" WIRE_SUBNET "24'/>");
    answer(call, request, FRAME_END, "");
}

static void opened(struct call *call)
{
    call_greet(call, "");
}

void receivers_begin(void)
{
    static const struct program hop = {opened, call_cut_frames, take_frame,
                                       roles_take_acknowledgement, .ended = roles_take_end};
    static const struct program adviser = {opened, call_cut_frames, .frame = advise};
    for (int host = HOST_DATABASE; host <= HOST_PARTNER_2; host++)
        peers[host].server = &hop;
    peers[HOST_ADVISER].server = &adviser;
}

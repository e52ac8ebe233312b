-- A Wireshark dissector for Shunt's frames (docs/frames.md) in clear text.

local shunt = Proto("shunt", "Shunt")

local HEADER_LENGTH, MAX_LENGTH, MESSAGE_LENGTH = 8, 65536, 80
local HELLO, ROLE_QUERY, ROLE = 1, 6, 7
local types = {"HELLO", "DATA", "ACK", "END", "ERROR", "ROLE_QUERY", "ROLE"}

local fields = {}
local function declare(make, name, title, ...)
    fields[name] = make("shunt." .. name, title, ...)
end
declare(ProtoField.uint32, "length", "Length")
declare(ProtoField.uint8, "type", "Type", base.DEC, types)
declare(ProtoField.uint8, "flags", "Flags", base.HEX)
declare(ProtoField.bool, "answer_here", "Answer on this connection", 8, nil, 1)
declare(ProtoField.bool, "from_target", "Sent by the target", 8, nil, 1)
declare(ProtoField.bool, "more_fragments", "More fragments", 8, nil, 2)
declare(ProtoField.bool, "pinned", "Pinned", 8, nil, 4)
declare(ProtoField.bool, "principal", "Principal", 8, nil, 1)
declare(ProtoField.uint16, "version", "Version")
declare(ProtoField.string, "database", "Database")
declare(ProtoField.uint8, "hops", "Hops left")
declare(ProtoField.uint32, "time_to_live", "Time to live, ms")
declare(ProtoField.uint32, "fragment", "Fragment")
declare(ProtoField.guid, "conversation", "Conversation")
declare(ProtoField.guid, "to_instance", "To broker instance")
declare(ProtoField.guid, "from_instance", "From broker instance")
declare(ProtoField.uint64, "sequence", "Sequence")
declare(ProtoField.string, "to_service", "To service")
declare(ProtoField.string, "from_service", "From service")
declare(ProtoField.string, "contract", "Contract")
declare(ProtoField.string, "message_type", "Message type")
declare(ProtoField.bytes, "body", "Body")
declare(ProtoField.guid, "instance", "Broker instance")
declare(ProtoField.uint64, "epoch", "Epoch")
declare(ProtoField.string, "service", "Service")
shunt.fields = fields

local malformed = ProtoExpert.new("shunt.malformed", "Malformed frame", expert.group.MALFORMED,
                                  expert.severity.ERROR)
shunt.experts = {malformed}

local function add_name(tree, name, frame, offset, length)
    if length == 0 then
        return ""
    end
    local text = frame(offset, length):string(ENC_UTF_8)
    tree:add(fields[name], frame(offset, length), text)
    return " " .. text:gsub("[%z\1-\31\127]", "?")
end

-- Each of these returns the words for the packet list, or nil if the frame is malformed.

local function dissect_hello(frame, tree, flags)
    if frame:len() < 16 or frame:raw(8, 4) ~= "SHNT" or 16 + frame(14, 2):le_uint() > frame:len() then
        return nil
    end
    flags:add(fields.answer_here, frame(5, 1))
    tree:add_le(fields.version, frame(12, 2))
    return add_name(tree, "database", frame, 16, frame(14, 2):le_uint())
end

local function dissect_message(frame, tree, flags)
    if frame:len() < MESSAGE_LENGTH then
        return nil
    end
    for _, flag in ipairs({"from_target", "more_fragments", "pinned"}) do
        flags:add(fields[flag], frame(5, 1))
    end
    tree:add(fields.hops, frame(6, 1))
    tree:add_le(fields.time_to_live, frame(8, 4))
    tree:add_le(fields.fragment, frame(12, 4))
    tree:add(fields.conversation, frame(16, 16))
    tree:add(fields.to_instance, frame(32, 16))
    tree:add(fields.from_instance, frame(48, 16))
    tree:add_le(fields.sequence, frame(64, 8))
    local offset, words = MESSAGE_LENGTH, {}
    for index, name in ipairs({"to_service", "from_service", "contract", "message_type"}) do
        local length = frame(70 + 2 * index, 2):le_uint()
        if offset + length > frame:len() then
            return nil
        end
        words[name] = add_name(tree, name, frame, offset, length)
        offset = offset + length
    end
    if offset < frame:len() then
        tree:add(fields.body, frame(offset))
    end
    return words.to_service .. " #" .. tostring(frame(64, 8):le_uint64())
end

local function dissect_role(frame, tree, flags)
    if frame:len() < 32 then
        return nil
    end
    flags:add(fields.principal, frame(5, 1))
    tree:add(fields.instance, frame(8, 16))
    tree:add_le(fields.epoch, frame(24, 8))
    return add_name(tree, "service", frame, 32, frame:len() - 32)
end

local dissectors = {[HELLO] = dissect_hello, [ROLE_QUERY] = dissect_role, [ROLE] = dissect_role}

local function is_header(bytes, offset)
    local length = bytes(offset, 4):le_uint()
    return length >= HEADER_LENGTH and length <= MAX_LENGTH and types[bytes(offset + 4, 1):uint()]
               and bytes(offset + 7, 1):uint() == 0
end

local function dissect_frame(frame, packet, root)
    local tree, kind, words = root:add(shunt, frame()), frame(4, 1):uint(), nil
    if is_header(frame, 0) then
        tree:add_le(fields.length, frame(0, 4))
        tree:add(fields.type, frame(4, 1))
        local flags = tree:add(fields.flags, frame(5, 1))
        words = (dissectors[kind] or dissect_message)(frame, tree, flags)
    end
    if not words then
        tree:add_proto_expert_info(malformed)
    end
    local summary = words and types[kind] .. words or "Malformed"
    tree:append_text(", " .. summary)
    packet.cols.protocol = "Shunt"
    packet.cols.info:append(" [" .. summary .. "]")
end

function shunt.dissector(bytes, packet, tree)
    local offset = 0
    while offset < bytes:len() do
        local left, length = bytes:len() - offset, nil
        if left >= HEADER_LENGTH then
            -- What is no frame takes the rest of the segment, so that the next starts afresh.
            length = is_header(bytes, offset) and bytes(offset, 4):le_uint() or left
        end
        if not length or length > left then
            packet.desegment_offset = offset
            packet.desegment_len = length and length - left or DESEGMENT_ONE_MORE_SEGMENT
            break
        end
        dissect_frame(bytes(offset, length):tvb(), packet, tree)
        offset = offset + length
    end
    return bytes:len()
end

-- SQL Server and TLS use the same ports, so a connection is known by its HELLO.
local function claim(bytes, packet, tree)
    if bytes:len() < 12 or bytes(4, 1):uint() ~= HELLO or bytes:raw(8, 4) ~= "SHNT" then
        return false
    end
    packet.conversation = shunt
    shunt.dissector(bytes, packet, tree)
    return true
end

shunt:register_heuristic("tcp", claim)
DissectorTable.get("tcp.port"):add_for_decode_as(shunt)

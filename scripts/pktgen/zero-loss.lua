-- Searches for the highest rate at which no frame is lost, both ways at once, in the manner of
-- RFC 2544, 26.1. It replays the pcaps that Pktgen was started with; `sweep` does that for each
-- size, and sets the variables below.

local size = assert(tonumber(os.getenv("FRAME_SIZE")), "FRAME_SIZE is not set")
local results = assert(io.open(assert(os.getenv("RESULTS"), "RESULTS is not set"), "a"))
local seconds = tonumber(os.getenv("TRIAL_SECONDS")) or 60
local precision = tonumber(os.getenv("PRECISION")) or 0.02 -- of the rate that is found

local PORTS = "0-1"
local LOWEST_PERCENT = 0.01 -- Pktgen's own floor
local PREAMBLE_AND_GAP = 20
local POLL_MS = 20
local SETTLE_MS = 2000
local LATENESS = 1.05 -- a trial that takes longer than planned was not sent at its rate

-- ARP frames come in as well, so only IP packets are counted.
local function received()
    local stats = pktgen.pktStats(PORTS)
    return stats[0].ip_pkts + stats[1].ip_pkts
end

local function is_sending()
    local sending = pktgen.isSending(PORTS)
    return sending[0] == "y" or sending[1] == "y"
end

local function line_rate()
    for _ = 1, 100 do
        local links = pktgen.linkState(PORTS)
        local first, second = links[0]:match("UP%-(%d+)"), links[1]:match("UP%-(%d+)")
        if first and second then
            assert(first == second, "the two links differ in speed")
            return tonumber(first) * 1e6 / (8 * (size + PREAMBLE_AND_GAP))
        end
        pktgen.delay(100)
    end
    error("a link is down")
end

-- Returns nil if every frame came through, and otherwise who fell short.
local function trial(percent, per_second)
    local count = math.ceil(per_second * seconds)
    pktgen.set(PORTS, "rate", percent)
    pktgen.set(PORTS, "count", count)
    pktgen.send_arp(PORTS, "request") -- so that Shunt need not ask in mid-trial
    pktgen.delay(500)
    local before = received()
    pktgen.start(PORTS)
    for _ = 0, seconds * 1000 * LATENESS, POLL_MS do
        pktgen.delay(POLL_MS)
        if not is_sending() then
            break
        end
    end
    local was_late = is_sending()
    pktgen.stop(PORTS)
    pktgen.delay(SETTLE_MS)
    if was_late then
        return "Pktgen's own speed"
    end
    return received() - before < 2 * count and "loss" or nil
end

local function search()
    local full = line_rate()
    local good, bad, limit = 0, 100, "line rate"
    local percent = 100
    repeat
        local shortfall = trial(percent, full * percent / 100)
        if shortfall then
            bad, limit = percent, shortfall
        else
            good = percent
        end
        -- Halving the ratio, and not the difference, finds a low rate as soon as a high one.
        percent = math.sqrt(math.max(good, LOWEST_PERCENT) * bad)
    until bad <= math.max(good, LOWEST_PERCENT) * (1 + precision)
    return string.format("%5d %14.0f %9.2f  %s", size, 2 * full * good / 100, good, limit)
end

pktgen.screen("off")
for port, subnet in pairs({["0"] = "198.18.0.", ["1"] = "198.19.0."}) do
    pktgen.set_ipaddr(port, "src", subnet .. "2/24")
    pktgen.set_ipaddr(port, "dst", subnet .. "1")
end
pktgen.process(PORTS, "on") -- answers ARP
pktgen.pcap(PORTS, "on")
local is_found, line = pcall(search)
results:write(is_found and line or "failed: " .. line, "\n")
results:close()
pktgen.quit()

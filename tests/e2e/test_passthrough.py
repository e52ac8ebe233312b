"""Connections that pass through, between kernel sockets."""

import pytest

from harness.passthrough import connect, exchange, listen, shuntd


@pytest.mark.parametrize("workers", [1, 2])
def test_streams_arrive_whole_whichever_side_speaks_first(lab, workers):
    daemon, server = shuntd(lab, workers=workers), listen(lab)
    for turn in range(8):
        client, accepted = connect(lab, server)
        assert accepted.getpeername()[0] == "192.0.2.10"
        exchange(*((client, accepted) if turn % 2 else (accepted, client)), 300_000)
    assert daemon.counter("passthrough.open") == 8
    assert (daemon.counter("packets.handed_over") > 100) == (workers > 1)

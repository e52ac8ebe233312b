"""A service manager's notify socket, and a way to stop one thread of a daemon."""

import ctypes
import os
import socket
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Iterator

from .daemon import Daemon
from .network import libc
from .waiting import wait_until

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_THREADS = 0x40000000


class NotifySocket:
    """The receiving end of sd_notify(3)."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
        self.socket.bind(str(path))
        self.lines: list[str] = []

    def close(self) -> None:
        self.socket.close()

    def read(self) -> list[str]:
        """All that has been said so far."""
        with suppress(BlockingIOError):
            while True:
                self.lines += self.socket.recv(4096).decode().splitlines()
        return self.lines

    def wait_for(self, line: str, count: int = 1) -> None:
        wait_until(lambda: self.read().count(line) >= count, lambda: f"{line} in {self.lines}")


def ptrace(request: int, thread: int) -> int:
    return int(libc.ptrace(request, thread, None, None))


@contextmanager
def stuck_worker(daemon: Daemon, worker: int) -> Iterator[None]:
    """Holds the worker's thread as a debugger would, while the others run on."""
    thread, = (int(task.name) for task in Path(f"/proc/{daemon.process.pid}/task").iterdir()
               if (task / "comm").read_text().endswith(f"-worker-{worker + 1}\n"))
    if ptrace(PTRACE_SEIZE, thread) or ptrace(PTRACE_INTERRUPT, thread):
        raise OSError(ctypes.get_errno(), "cannot stop the worker")
    os.waitpid(thread, WAIT_FOR_THREADS)
    try:
        yield
    finally:
        if ptrace(PTRACE_DETACH, thread):
            os.waitpid(thread, WAIT_FOR_THREADS)  # it has ended, and its tracer must reap it

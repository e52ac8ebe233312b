import pytest

from harness.lab import Lab


@pytest.fixture
def lab():
    with Lab() as lab:
        yield lab
        try:
            lab.audit()
        finally:
            for daemon in lab.daemons:
                print(f"{daemon.url}:\n{daemon.log}")  # pytest shows it if the test failed

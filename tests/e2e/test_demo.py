"""What scripts/demo runs once it has built."""

import os
import subprocess
import sys

from harness.daemon import ROOT


def test_the_demo_loses_nothing():
    shown = subprocess.run([sys.executable, ROOT / "scripts/demo.py"], stdout=subprocess.PIPE,
                           env={**os.environ, "PYTHONPATH": ROOT / "tests/e2e"}, text=True,
                           timeout=180, check=True).stdout
    assert "printed: invoice 1007" in shown and "printed: payslip 12" in shown
    assert "All 90,000 orders arrived, once each and in order." in shown

"""Runs `shunt` for the tests that need no daemon."""

import json
import subprocess
from typing import Any

from .daemon import BUILD


def shunt(*arguments: object, status: int = 0) -> "subprocess.CompletedProcess[str]":
    result = subprocess.run([BUILD / "app/shunt/shunt", *map(str, arguments)],
                            capture_output=True, text=True, timeout=60)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def imported(*arguments: object) -> list[dict[str, Any]]:
    """The rows of `shunt import --json`, in order of table and name."""
    rows = json.loads(shunt("import", *arguments, "--json").stdout)
    return sorted(rows, key=lambda row: (row["database"], row["name"]))

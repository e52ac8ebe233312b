"""Times the loading of large route files, and the commands that read them (docs/import.md)."""

import os
import shutil
import statistics
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Iterator

from harness.daemon import SHUNT

from .measurement import Effort, Row, measurement

MILLION = 1_000_000
ROUTE = ('<route name="{name}" remote_service_name="{service}" broker_instance="{guid}" '
         'address="{address}"/>\n')
CREATE = ("CREATE ROUTE [{name}] WITH SERVICE_NAME = N'{service}', BROKER_INSTANCE = N'{guid}', "
          "ADDRESS = N'{address}'\nGO\n")


@dataclass(frozen=True)
class Format:
    row: str
    head: str = ""
    foot: str = ""
    encoding: str = "utf-8"


CONFIGURATION = Format(ROUTE, '<shunt version="1"><database name="msdb">\n', "</database></shunt>")
GRID = Format("{name}\t1\t1\t{service}\t{guid}\t2131-05-17 08:30:00.000\t{address}\tNULL\n")
FORMATS = {
    "The configuration itself": CONFIGURATION,
    "T-SQL": Format(CREATE),
    "T-SQL in UTF-16, each route behind `IF NOT EXISTS`": Format(
        "IF NOT EXISTS (SELECT * FROM sys.routes WHERE name = N'{name}')\n" + CREATE,
        encoding="utf-16"),
    "Grid copy": GRID,
    "`Export-Csv`, with American dates": Format(
        '"{name}","{service}","{guid}","5/17/2131 8:30:00 AM","{address}"\n',
        '"name","remote_service_name","broker_instance","lifetime","address"\n'),
    "sqlcmd text": Format(
        "{name:40} {service:60} {guid} {address}\n",
        f"{'name':40} {'remote_service_name':60} {'broker_instance':36} address\n"
        f"{'-' * 40} {'-' * 60} {'-' * 36} {'-' * 30}\n"),
    "`FOR XML RAW`": Format(ROUTE.strip()),
    "`FOR XML PATH`": Format(
        "<row><name>{name}</name><remote_service_name>{service}</remote_service_name>"
        "<broker_instance>{guid}</broker_instance><address>{address}</address></row>"),
}


def write_routes(path: Path, form: Format, count: int) -> Path:
    """Each has a service and a broker instance of its own. Returns a configuration with them."""
    with path.open("w", encoding=form.encoding) as file:
        file.write(form.head)
        file.writelines(form.row.format(
            name=f"Route{i}", service=f"//shop/Service{i}", address=f"tcp://db{i % 500}:4022",
            guid=f"{i:08x}-6a52-4d37-9c80-2f1d5e7a3b64") for i in range(count))
        file.write(form.foot)
    if form is CONFIGURATION:
        return path
    config = path.with_suffix(".xml")
    config.write_text(f'<shunt version="1"><include file="{path.name}"/></shunt>')
    return config


def cost(effort: Effort, folder: Path, *arguments: object) -> tuple[float, float]:
    """Medians of `shunt`'s CPU seconds and of its peak megabytes."""
    usages = []
    for _ in range(effort.repeats):
        shutil.rmtree(folder / "plan", ignore_errors=True)
        with subprocess.Popen([SHUNT, *map(str, arguments)], cwd=folder,
                              stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            raise RuntimeError(f"shunt {arguments[0]} failed")
        usages.append(usage)
    return (statistics.median(usage.ru_utime + usage.ru_stime for usage in usages),
            statistics.median(usage.ru_maxrss for usage in usages) / 1024)


@measurement("load")
def load(effort: Effort) -> Iterator[Row]:
    """the CPU time to load 100,000 and a million routes from each format, and explain one"""
    for label, form in FORMATS.items():
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (small, _), (large, megabytes) = (
                cost(effort, folder, "explain", "--service", "//shop/Service7", "--config",
                     write_routes(folder / "routes", form, count))
                for count in (MILLION // 10, MILLION))
        yield label, {"100,000, s": small, "A million, s": large, "A million, MB": megabytes}


@measurement("tools")
def tools(effort: Effort) -> Iterator[Row]:
    """the CPU time of import, export, check and plan on a million routes"""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        config = write_routes(folder / "routes", GRID, MILLION)
        commands: dict[str, list[str | Path]] = {
            "import": ["routes"],
            "import --json": ["routes"],
            "export": ["--config", config],
            "check": ["--config", config],
            "check --dot": ["--config", config],
            "plan": ["192.0.2.1=routes", "--range", "10.0.0.0/16", "--output", "plan"],
        }
        for command, arguments in commands.items():
            seconds, megabytes = cost(effort, folder, *command.split(), *arguments)
            yield f"`shunt {command}`", {"A million, s": seconds, "A million, MB": megabytes}

"""Time rondel beside LangGraph and other runtimes, each in a process of its own and on its default settings.

    python -m benchmarks [SECTION or WORKLOAD ...] [--chart FILE.svg]

Sections: core, sizes, wide, peers, resources, stores.
Exit status: 0 when every ratio is reached and the results agree.
"""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.chart import bar_chart
from benchmarks.wide import FLOORS, RONDEL_ONLY, WIDE
from benchmarks.workloads import WORKLOADS
from tests.servers import PostgresServer, RedisServer

TURNS = 9
LONG_ENOUGH = 5.0
"""Seconds. A side that has been timed for this long takes no more turns."""

short = []
ratios = {}


@contextlib.contextmanager
def side(package, name, argument):
    """Yields a function that has the process take a turn, and what it first printed."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        environment = {**os.environ, "TMPDIR": scratch}
        for word, server in (("postgres", PostgresServer), ("redis", RedisServer)):
            if word in name:
                environment[f"{word.upper()}_URL"] = stack.enter_context(server()).new_database()
        command = [sys.executable, "-m", "benchmarks.measure", package, name, str(argument)]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "env": environment}
        process = stack.enter_context(subprocess.Popen(command, cwd=Path(__file__).parents[1], **options))

        def read():
            return json.loads(process.stdout.readline() or sys.exit(f"{name} failed on {package}."))

        def turn():
            print(file=process.stdin, flush=True)
            return read()

        yield turn, *read()


def once(package, name, folder):
    with side(package, name, folder) as (_, figure, _):
        return figure


def measured(packages, name, scale=1.0):
    """Median milliseconds by package. The processes take turns, so that a machine's slow spells fall on all alike."""
    with contextlib.ExitStack() as stack:
        sides = {package: stack.enter_context(side(package, name, scale)) for package in packages}
        times = {package: [first] if first > LONG_ENOUGH else [] for package, (_, first, _) in sides.items()}
        for _ in range(TURNS):
            for package, (turn, _, _) in sides.items():
                times[package] += turn() if sum(times[package]) < LONG_ENOUGH else []
    results = {package: sides[package][2] for package in ("rondel", "langgraph") if package in sides}
    if results.get("langgraph", results["rondel"]) != results["rondel"]:
        short.append(f"{name} gives different results: {results}")
    return {package: statistics.median(seconds) * 1e3 for package, seconds in times.items()}


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells):
    print()
    row(*cells)
    row("---", *["--:"] * (len(cells) - 1))


def table(workloads):
    header("workload", "size", "LangGraph ms", "rondel ms", "ratio", "goal", "floor ms")
    for name, (_, size, _, goal) in workloads.items():
        times = measured(["rondel", *["langgraph"] * (name not in RONDEL_ONLY), *["floor"] * (name in FLOORS)], name)
        ours, theirs, floor = map(times.get, ("rondel", "langgraph", "floor"))
        floor_cell = f"{floor:.1f}" if floor else ""
        if theirs is None:
            row(name, size, "", f"{ours:.1f}", "", "", floor_cell)
            continue
        ratios[name] = theirs / ours
        row(name, size, f"{theirs:.1f}", f"{ours:.1f}", f"{theirs / ours:.1f}", goal, floor_cell)
        if theirs / ours < goal and not (floor and theirs / floor < goal):
            short.append(f"{name} {theirs / ours:.1f}/{goal}")


def sizes(names):
    header("workload", "ratio at a tenth", "ratio at ten times")
    for name in names:
        found = [measured(["rondel", "langgraph"], name, scale) for scale in (0.1, 10)]
        found = [times["langgraph"] / times["rondel"] for times in found]
        row(name, *(f"{ratio:.1f}" for ratio in found))
        short.extend(f"{name} {ratio:.1f}/2 at another size" for ratio in found if ratio < 2)


def peers():
    header("runtime", "µs a step", "times rondel's")
    steps = WORKLOADS["loop"][1]
    times = measured(["rondel", "burr", "pydantic_graph", "langgraph"], "loop")
    for package, milliseconds in times.items():
        row(package, f"{milliseconds / steps * 1e3:.1f}", f"{milliseconds / times['rondel']:.1f}")
    if times["burr"] / times["rondel"] < 4:
        short.append("a step is not 4 times faster than Burr's")


def resources():
    header("figure", "LangGraph", "rondel")
    for name in ("import_ms", "import_floor_ms", "first_turn_ms", "stored_mb", "chat_peak_mb", "growth_mb"):
        figures = []
        for package in ("langgraph", "rondel"):
            with tempfile.TemporaryDirectory() as folder:
                if name == "first_turn_ms":
                    once(package, "write_long_thread", folder)
                figures.append(min(once(package, name, folder) for _ in range(3 if name.endswith("_ms") else 1)))
        row(name, *(f"{figure:.1f}" for figure in figures))


def stores():
    print(flush=True)
    if subprocess.run([sys.executable, Path(__file__).with_name("store.py")]).returncode:
        short.append("the stores' rows named above")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", default=["core", "sizes", "wide", "peers", "resources", "stores"])
    parser.add_argument("--chart", type=Path)
    options = parser.parse_args()
    everything = WORKLOADS | WIDE
    chosen = {name: everything[name] for name in options.names if name in everything}
    sections = {
        "core": lambda: table(WORKLOADS),
        "sizes": lambda: sizes(chosen or WORKLOADS),
        "wide": lambda: table(WIDE),
        "peers": peers,
        "resources": resources,
        "stores": stores,
    }
    if unknown := set(options.names) - everything.keys() - sections.keys():
        parser.error(f"unknown: {', '.join(unknown)}")
    if chosen and "sizes" not in options.names:
        table(chosen)
    for name in options.names:
        if name in sections:
            sections[name]()
    if options.chart:
        options.chart.write_text(bar_chart({name: ratios[name] for name in WORKLOADS if name in ratios}), "utf-8")
    print("\n" + ("short: " + ", ".join(short) if short else "every ratio reached"))
    return int(bool(short))


sys.exit(main())

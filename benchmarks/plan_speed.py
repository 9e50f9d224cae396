#!/usr/bin/env python3
"""Time `remuda plan` on a large made-up cluster, beside Python's json.load of the same dump.

Exits 1 if a plan is wrong or a target is missed. Needs Linux or macOS, and about 2.5 GiB of memory.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from make_cluster import PODS_PER_NODE, VARIANTS

HERE = Path(__file__).resolve().parent
PLAIN = "plain"
MOST_TIME_RATIO = 0.5
MOST_MIB = 1024
MOST_SCALING = 13
EXIT_BLOCKED = 3
# It times the call alone, without the interpreter's start or the freeing of the result.
JSON_LOAD = """
import json, os, sys, time
start = time.perf_counter()
with open(sys.argv[1], encoding="utf-8") as dump:
    loaded = json.load(dump)
print(time.perf_counter() - start, flush=True)
os._exit(0)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    mib: float


def run(command: Sequence[str | Path], expected_code: int = 0) -> tuple[Cost, bytes]:
    """A process's wall time and peak resident memory, and its standard output."""
    with tempfile.TemporaryFile() as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode != expected_code:
            sys.exit(f"{command[0]} exited with {process.returncode}, not {expected_code}")
        output.seek(0)
        return Cost(seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)), output.read()


@dataclass(frozen=True)
class Case:
    """One dump and its Fleet."""

    folder: Path
    nodes: int
    variants: list[str]

    @classmethod
    def make(cls, root: Path, nodes: int, name: str) -> Case:
        case = cls(root / f"{name}-{nodes}", nodes, [] if name == PLAIN else name.split("+"))
        if not (case.folder / "fleet.yaml").exists():
            # In a process of its own, because a child's peak memory starts from its parent's.
            options = [f"--variant={variant}" for variant in case.variants]
            run([sys.executable, HERE / "make_cluster.py", str(nodes), case.folder, *options])
        return case

    @property
    def dump(self) -> Path:
        return self.folder / "cluster.json"

    def load(self) -> Cost:
        cost, output = run([sys.executable, "-c", JSON_LOAD, self.dump])
        return Cost(float(output), cost.mib)

    def plan(self, remuda: Path) -> Cost:
        blocked = "blocked" in self.variants
        command: list[str | Path] = [remuda, "plan", "-f", self.folder / "fleet.yaml", "--snapshot", self.dump]
        if "bare" in self.variants:
            command += ["--accept", "incomplete-input=volumes"]
        cost, output = run([*command, "-o", "json"], EXIT_BLOCKED if blocked else 0)
        rehearsal = json.loads(output)["rehearsal"]
        moved, expected = rehearsal["evictions"] - rehearsal["repeatEvictions"], self.nodes * PODS_PER_NODE
        if rehearsal["completes"] == blocked or bool(rehearsal["blockers"]) != blocked:
            sys.exit(f"{self.folder}: the rehearsal should {'be blocked' if blocked else 'complete'}")
        if not blocked and moved != expected:
            sys.exit(f"{self.folder}: the rehearsal moved {moved} pods, not {expected}")
        return cost


def typical(costs: Sequence[Cost]) -> Cost:
    return Cost(statistics.median(cost.seconds for cost in costs), max(cost.mib for cost in costs))


def compare(name: str, whole: Case, tenth: Case, remuda: Path, runs: int) -> bool:
    """Prints one row of the table, and returns whether it meets every target."""
    rounds = [(whole.load(), whole.plan(remuda), tenth.plan(remuda)) for _ in range(runs)]
    load, plan, small = (typical(costs) for costs in zip(*rounds, strict=True))
    ratio, scaling = plan.seconds / load.seconds, plan.seconds / small.seconds
    targets = {"time": ratio <= MOST_TIME_RATIO, "memory": plan.mib < MOST_MIB, "scaling": scaling <= MOST_SCALING}
    missed = [target for target, met in targets.items() if not met]
    cells = [
        name,
        f"{whole.dump.stat().st_size / 2**20:.0f} MiB",
        f"{load.seconds:.2f} s, {load.mib:.0f} MiB",
        f"{plan.seconds:.2f} s, {plan.mib:.0f} MiB",
        f"{ratio:.2f}",
        f"{plan.mib / load.mib:.2f}",
        f"{scaling:.1f}",
        f"missed: {', '.join(missed)}" if missed else "met",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)
    return not missed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    kinds = f"{PLAIN} (the default), or variants joined by +: {', '.join(VARIANTS)}"
    parser.add_argument("clusters", metavar="CLUSTER", nargs="*", default=[PLAIN], help=kinds)
    parser.add_argument("--remuda", type=Path, default=HERE.parent / "target/release/remuda", help="the binary")
    parser.add_argument("--nodes", type=int, default=5000, help="default: %(default)s")
    parser.add_argument("--runs", type=int, default=3, help="the median of this many is shown; default: %(default)s")
    parser.add_argument("--dumps", type=Path, help="keep the dumps in this folder, and use those already there")
    arguments = parser.parse_args()
    if not arguments.remuda.is_file():
        parser.error(f"{arguments.remuda} does not exist; run cargo build --release, or pass --remuda")
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")

    print("| cluster | dump | json.load | plan | time ratio | memory ratio | x a tenth | targets |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    all_met = True
    for name in arguments.clusters:
        with tempfile.TemporaryDirectory() as scratch:
            root = arguments.dumps or Path(scratch)
            whole, tenth = (Case.make(root, nodes, name) for nodes in (arguments.nodes, arguments.nodes // 10))
            all_met &= compare(name, whole, tenth, arguments.remuda.resolve(), arguments.runs)
    sys.exit(0 if all_met else 1)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Measure how remuda refuses input past each limit, and how its cost grows below them.

Times are CPU seconds, so other load matters little. Exits 1 if a target is missed. Needs Linux.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
MOST_SECONDS = 5
MOST_MIB = 1024
MOST_GROWTH = 13
MIB = 2**20
FLEET = (
    "apiVersion: remuda.dev/v1\nkind: Fleet\nmetadata: {name: shop}\n"
    "spec:\n  aws: {region: eu-west-1, eksCluster: shop}\n"
)
DEFAULTS = "  defaults: {backend: asg, zones: [eu-west-1a], instanceTypes: [m6i.large], nodeRole: nodes}\n"
NODE = "kind: Node\nmetadata: {name: a}\n"
VALIDATE = "validate -f {}"
PRINT = "rotate --print -f {}"
READ = "snapshot --snapshot {}"
PLAN = f"plan -o json -f {{}} --snapshot {HERE.parent / 'examples/storefront-cluster.json'}"


@dataclass(frozen=True)
class Cost:
    code: int
    seconds: float
    mib: float


def repeat(count: int, line: str) -> str:
    return "".join(line.replace("#", str(index)) for index in range(count))


def pools(count: int, size: int = 1) -> str:
    return FLEET + DEFAULTS + "  pools:\n" + repeat(count, f"  - {{name: p#, size: {size}, labels: {{team: t#}}}}\n")


def eksctl(count: int) -> str:
    head = "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\nmetadata: {name: shop, region: eu-west-1}\n"
    return head + "managedNodeGroups:\n" + repeat(count, "- {name: g#, instanceType: m6i.large, volumeSize: 50}\n")


def keos(count: int) -> str:
    head = (
        "apiVersion: installer.stratio.com/v1beta1\nkind: KeosCluster\nmetadata: {name: shop}\nspec:\n"
        "  infra_provider: aws\n  k8s_version: v1.33.4\n  region: eu-west-1\n"
        "  control_plane: {managed: true, aws: {mp_role_name: nodes}}\n  worker_nodes:\n"
    )
    return head + repeat(count, "  - {name: worker#, quantity: 3, size: m6i.large}\n")


def manifests(count: int) -> str:
    return repeat(
        count,
        "---\napiVersion: cluster.x-k8s.io/v1beta1\nkind: MachineDeployment\nmetadata: {name: w#}\n"
        "spec: {template: {spec: {infrastructureRef: {kind: AWSMachineTemplate, name: w#}}}}\n"
        "---\napiVersion: infrastructure.cluster.x-k8s.io/v1beta2\nkind: AWSMachineTemplate\n"
        "metadata: {name: w#}\nspec: {template: {spec: {instanceType: m6i.large}}}\n",
    )


def dump(nodes: int, separator: str = "\n") -> str:
    """One object a line. With `---` between them and a bare key in each, it is YAML."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, HERE / "make_cluster.py", str(nodes), folder], check=True)
        lines = Path(folder, "cluster.json").read_text(encoding="utf-8").splitlines()[1:-1]
    return separator.join(line.removesuffix(",") for line in lines)


def yaml_dump(nodes: int) -> str:
    return dump(nodes, "\n---\n").replace('{"apiVersion":', "{apiVersion: ")


def laughs() -> str:
    return "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))


def cloud(desired: int) -> str:
    group = {"id": "g", "desired": desired, "min": 0, "max": desired}
    header = {"apiVersion": "remuda.dev/v1", "kind": "Snapshot", "spec": {"simulation": {"groups": [group]}}}
    return json.dumps([header, {"kind": "Node", "metadata": {"name": "a"}}])


# A command, and its file's text, or the length of an empty file, or None for an endless pipe.
PAST: dict[str, tuple[str, Callable[[], str | int | None]]] = {
    "Fleet: size": (VALIDATE, lambda: 100 * 2**30),
    "Fleet: endless pipe": (VALIDATE, lambda: None),
    "Fleet: nesting": (VALIDATE, lambda: "[" * (3 * MIB)),
    "Fleet: aliases": (VALIDATE, laughs),
    "Fleet: values": (VALIDATE, lambda: FLEET + "  pools: [" + "1," * (2 * MIB - 100) + "]"),
    "Fleet: long paths": (VALIDATE, lambda: ("{" + "k" * 300 + ": ") * 60 + "[" + "1," * 400_000 + "]" + "}" * 60),
    "Fleet: pools": (VALIDATE, lambda: pools(50_000)),
    "Fleet: nodes": (PLAN, lambda: pools(2_000, 100_000)),
    "Fleet: errors": (VALIDATE, lambda: FLEET + "  pools: [{" + repeat(240_000, "k#: 1, ") + "}]"),
    "eksctl: groups": (VALIDATE, lambda: eksctl(60_000)),
    "KeosCluster: workers": (VALIDATE, lambda: keos(60_000)),
    "manifests: objects": (PRINT, lambda: manifests(10_000)),
    "snapshot: size": (READ, lambda: 100 * 2**30),
    "snapshot: endless pipe": (READ, lambda: None),
    "snapshot: JSON nesting": (READ, lambda: "[" * (50 * MIB)),
    "snapshot: YAML nesting": (READ, lambda: NODE + "spec: " + "[" * (50 * MIB)),
    "snapshot: aliases": (READ, lambda: NODE + laughs()),
    "snapshot: objects": (READ, lambda: "[" + "[{}]," * (10 * MIB) + "{}]"),
    "snapshot: values": (READ, lambda: NODE + "spec:\n  taints: [" + "{}," * 1_100_000 + "]"),
    "snapshot: machines": (f"plan -f {HERE.parent / 'examples/storefront.yaml'} --snapshot {{}}", lambda: cloud(2**31)),
}

# A command, its file's text for a count, and a count that is large in real use.
BELOW: dict[str, tuple[str, Callable[[int], str], int]] = {
    "validate, pools": (VALIDATE, pools, 200),
    "import, eksctl groups": ("import -f {}", eksctl, 200),
    "import, Keos workers": ("import -f {}", keos, 200),
    "rotate --print, templates": (PRINT, manifests, 100),
    "plan, new pools": (PLAN, pools, 20),
    "plan, new nodes": (PLAN, lambda count: pools(1, count), 500),
    "snapshot, nodes in JSON": (READ, dump, 200),
    "snapshot, nodes in YAML": (READ, yaml_dump, 200),
}


def write(path: Path, make: Callable[[], str | int | None]) -> None:
    """Runs in a child, as a process inherits its parent's peak memory."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    path.unlink(missing_ok=True)
    content = make()
    if content is None:
        path.symlink_to("/dev/zero")
    else:
        path.write_text(content if isinstance(content, str) else "", encoding="utf-8")
    if isinstance(content, int):
        os.truncate(path, content)
    os._exit(0)


def run(binary: Path, command: str, path: Path) -> Cost:
    arguments = [str(binary), *(str(path) if word == "{}" else word for word in command.split())]
    process = subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    resource.prlimit(process.pid, resource.RLIMIT_CPU, (4 * MOST_SECONDS, 4 * MOST_SECONDS))
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    return Cost(process.returncode, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def report(name: str, figures: str, is_met: bool) -> bool:
    print(f"{name:28}{figures}{'' if is_met else '  MISSED'}", flush=True)
    return is_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="?", default="", help="run only the cases whose name holds these")
    parser.add_argument("--binary", type=Path, default=HERE.parent / "target/release/remuda")
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "input")
        for name, (command, make) in PAST.items():
            if arguments.words in name:
                write(path, make)
                cost = run(arguments.binary, command, path)
                is_met = cost.code == 2 and cost.seconds < MOST_SECONDS and cost.mib < MOST_MIB
                results.append(report(name, f"exit {cost.code}  {cost.seconds:5.2f} s {cost.mib:5.0f} MiB", is_met))
        for name, (command, text, count) in BELOW.items():
            if arguments.words in name:
                costs = []
                for size in (count, 10 * count):
                    write(path, partial(text, size))
                    costs.append(min((run(arguments.binary, command, path) for _ in range(3)), key=lambda it: it.seconds))
                small, large = costs
                time, memory = large.seconds / small.seconds, large.mib / small.mib
                figures = f"{10 * count:5}: {large.seconds:5.2f} s {large.mib:4.0f} MiB; {time:4.1f} x, {memory:4.1f} x"
                results.append(report(name, figures, small.code == large.code == 0 and max(time, memory) < MOST_GROWTH))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

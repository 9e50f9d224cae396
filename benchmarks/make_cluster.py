#!/usr/bin/env python3
"""Write a kubectl dump of a made-up cluster, and a Fleet that takes over its nodes.

OUT_DIR gets cluster.json and fleet.yaml. For each node there are 30 pods and 3 budgets, and about 65% of the CPU
is requested. The same NODES always gives the same bytes; 5,000 give about 218 MiB.
"""

from __future__ import annotations

import argparse
import json
import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]

ZONES = ("eu-west-1a", "eu-west-1b", "eu-west-1c")
ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
NAME_ALPHABET = "bcdfghjklmnpqrstvwxz2456789"
CREATED = "2026-01-12T09:00:00Z"
APPS_PER_NAMESPACE = 60
# The replicas of the three apps that each node adds. With the DaemonSet's pod, they make 30.
REPLICAS = ((3, 6, 20), (2, 9, 18), (3, 12, 14), (4, 10, 15), (5, 8, 16))
REQUESTS = (("100m", "256Mi"), ("250m", "512Mi"), ("250m", "1Gi"), ("500m", "2Gi"), ("660m", "3Gi"))

FLEET = """\
# Takes over from the nodes of cluster.json.
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: bench
spec:
  kubernetesVersion: "1.34"
  aws:
    region: eu-west-1
    eksCluster: bench
  pools:
    - name: general
      backend: asg
      size: {nodes}
      zones: [eu-west-1a, eu-west-1b, eu-west-1c]
      instanceTypes: [m6i.4xlarge]
      amiType: AL2023_x86_64_STANDARD
      nodeRole: bench-nodes
      disk: {{sizeGiB: 80, type: gp3}}
      replaces: {{eks.amazonaws.com/nodegroup: legacy}}
      rollout: {{maxSurge: 10%, maxUnavailable: 0}}
"""


@dataclass(frozen=True)
class App:
    """One Deployment or StatefulSet, with a budget."""

    name: str
    namespace: str
    replicas: int
    requests: tuple[str, str]
    stateful: bool
    spread: bool
    apart: bool
    start_seconds: int


def node_name(index: int) -> str:
    return f"ip-10-{index >> 16}-{index >> 8 & 255}-{index & 255}"


def selector(app: str) -> Json:
    return {"matchLabels": {"app": app}}


def owned_by(owner: Json) -> list[Json]:
    name, uid = owner["metadata"]["name"], owner["metadata"]["uid"]
    return [{"apiVersion": "apps/v1", "controller": True, "kind": owner["kind"], "name": name, "uid": uid}]


def toleration(name: str, effect: str) -> Json:
    return {"effect": effect, "key": f"node.kubernetes.io/{name}", "operator": "Exists"}


def containers(name: str, requests: tuple[str, str]) -> list[Json]:
    resources = {"requests": {"cpu": requests[0], "memory": requests[1]}}
    return [{"image": f"example.com/{name}:1.4", "name": "main", "resources": resources}]


def pod_spec(app: App) -> Json:
    spec: Json = {"containers": containers(app.name, app.requests)}
    if app.spread:
        spread = {"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}
        spec["topologySpreadConstraints"] = [{"labelSelector": selector(app.name), **spread}]
    if app.apart:
        term = {"labelSelector": selector(app.name), "topologyKey": HOSTNAME}
        spec["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return spec


class Cluster:
    """Makes the objects, and places each pod as a scheduler might have."""

    def __init__(self, nodes: int) -> None:
        self.nodes = nodes
        self.random = random.Random(1)
        self.next_zone = 0
        self.turns: list[list[int]] = [[] for _ in ZONES]

    def objects(self) -> Iterator[Json]:
        yield self.item("v1", "Namespace", "kube-system")
        yield from map(self.node, range(self.nodes))
        yield from self.daemon_set()
        sizes = [size for _ in range(self.nodes) for size in self.random.choice(REPLICAS)]
        for index, replicas in enumerate(sizes):
            app = self.app(index, replicas)
            if index % APPS_PER_NAMESPACE == 0:
                yield self.item("v1", "Namespace", app.namespace)
            yield from self.stateful_set(app) if app.stateful else self.deployment(app)
            yield self.budget(app)

    def app(self, index: int, replicas: int) -> App:
        return App(
            name=f"app-{index:05}",
            namespace=f"team-{index // APPS_PER_NAMESPACE:03}",
            replicas=replicas,
            requests=self.random.choice(REQUESTS),
            stateful=replicas == 3 and self.random.random() < 0.5,
            spread=self.random.random() < 0.2,
            apart=self.random.random() < 0.1 and replicas <= self.nodes // 2,
            start_seconds=self.random.randint(3, 40),
        )

    def place(self, app: App) -> list[int]:
        """A node for each replica. Zones take turns, and so do the nodes in each, in a new order every round."""
        chosen: list[int] = []
        for _ in range(app.replicas):
            zone, self.next_zone = self.next_zone, (self.next_zone + 1) % len(ZONES)
            turns = self.turns[zone]
            if len(turns) <= app.replicas:
                members = range(zone, self.nodes, len(ZONES))
                turns.extend(self.random.sample(members, len(members)))
            first = next(at for at, node in enumerate(turns) if not (app.apart and node in chosen))
            chosen.append(turns.pop(first))
        return chosen

    def suffix(self, length: int) -> str:
        return "".join(self.random.choices(NAME_ALPHABET, k=length))

    def item(self, api_version: str, kind: str, name: str, **metadata: Any) -> Json:
        uid = str(uuid.UUID(int=self.random.getrandbits(128), version=4))
        version = str(self.random.randrange(10**7, 10**8))
        metadata |= {"creationTimestamp": CREATED, "name": name, "resourceVersion": version, "uid": uid}
        return {"apiVersion": api_version, "kind": kind, "metadata": metadata}

    def node(self, index: int) -> Json:
        name, zone = node_name(index), ZONES[index % len(ZONES)]
        labels = {
            "eks.amazonaws.com/nodegroup": "legacy",
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "m5.4xlarge",
            "topology.kubernetes.io/region": "eu-west-1",
            HOSTNAME: name,
            ZONE: zone,
        }
        status = {
            "allocatable": {"cpu": "15890m", "memory": "61482968Ki", "pods": "234"},
            "capacity": {"cpu": "16", "memory": "64482264Ki", "pods": "234"},
            "conditions": [{"lastTransitionTime": CREATED, "status": "True", "type": "Ready"}],
            "nodeInfo": {"architecture": "amd64", "kubeletVersion": "v1.34.1", "operatingSystem": "linux"},
        }
        spec = {"providerID": f"aws:///{zone}/i-{index + 1:017x}"}
        return self.item("v1", "Node", name, labels=labels) | {"spec": spec, "status": status}

    def pod(self, name: str, owner: Json, labels: Json, spec: Json, node: int, start_seconds: int) -> Json:
        defaults = {
            "dnsPolicy": "ClusterFirst",
            "nodeName": node_name(node),
            "priority": 0,
            "restartPolicy": "Always",
            "schedulerName": "default-scheduler",
            "terminationGracePeriodSeconds": 30,
            "tolerations": [
                toleration(taint, "NoExecute") | {"tolerationSeconds": 300} for taint in ("not-ready", "unreachable")
            ],
        }
        conditions = [
            {"lastTransitionTime": f"2026-01-12T09:00:{start_seconds:02}Z", "status": "True", "type": "Ready"},
            {"lastTransitionTime": CREATED, "status": "True", "type": "PodScheduled"},
        ]
        status = {"conditions": conditions, "phase": "Running", "qosClass": "Burstable"}
        namespace = owner["metadata"]["namespace"]
        pod = self.item("v1", "Pod", name, namespace=namespace, labels=labels, ownerReferences=owned_by(owner))
        pod["metadata"] |= {"generateName": f"{owner['metadata']['name']}-", "generation": 1}
        return pod | {"spec": defaults | spec, "status": status}

    def controller(self, kind: str, name: str, app: App, **metadata: Any) -> Json:
        template = {"metadata": {"labels": {"app": app.name}}, "spec": pod_spec(app)}
        spec = {"replicas": app.replicas, "selector": selector(app.name), "template": template}
        return self.item("apps/v1", kind, name, namespace=app.namespace, **metadata) | {"spec": spec}

    def daemon_set(self) -> Iterator[Json]:
        name, labels = "log-agent", {"app": "log-agent"}
        spec = {"containers": containers(name, ("100m", "128Mi"))}
        owner = self.item("apps/v1", "DaemonSet", name, namespace="kube-system")
        yield owner | {"spec": {"selector": selector(name), "template": {"metadata": {"labels": labels}, "spec": spec}}}
        tolerations = [toleration(taint, "NoExecute") for taint in ("not-ready", "unreachable")]
        tolerations += [toleration(f"{resource}-pressure", "NoSchedule") for resource in ("disk", "memory", "pid")]
        tolerations += [toleration("unschedulable", "NoSchedule")]
        for node in range(self.nodes):
            term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name(node)]}]}
            pin = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
            own = {**spec, "affinity": {"nodeAffinity": pin}, "tolerations": tolerations}
            yield self.pod(f"{name}-{self.suffix(7)}", owner, labels, own, node, 4)

    def deployment(self, app: App) -> Iterator[Json]:
        revision = self.suffix(10)
        labels = {"app": app.name, "pod-template-hash": revision}
        deployment = self.controller("Deployment", app.name, app)
        name = f"{app.name}-{revision}"
        owner = self.controller("ReplicaSet", name, app, labels=labels, ownerReferences=owned_by(deployment))
        yield from (deployment, owner)
        for node in self.place(app):
            yield self.pod(f"{name}-{self.suffix(5)}", owner, labels, pod_spec(app), node, app.start_seconds)

    def stateful_set(self, app: App) -> Iterator[Json]:
        owner = self.controller("StatefulSet", app.name, app)
        yield owner
        for ordinal, node in enumerate(self.place(app)):
            name = f"{app.name}-{ordinal}"
            labels = {"app": app.name, "statefulset.kubernetes.io/pod-name": name}
            volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
            yield from self.storage(f"data-{name}", app.namespace, ZONES[node % len(ZONES)])
            yield self.pod(name, owner, labels, pod_spec(app) | {"volumes": volumes}, node, app.start_seconds)

    def storage(self, name: str, namespace: str, zone: str) -> Iterator[Json]:
        claim = self.item("v1", "PersistentVolumeClaim", name, namespace=namespace)
        volume = f"pvc-{claim['metadata']['uid']}"
        common = {"accessModes": ["ReadWriteOnce"], "storageClassName": "gp3"}
        yield claim | {"spec": {**common, "volumeName": volume}, "status": {"phase": "Bound"}}
        term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
        spec = {
            **common,
            "capacity": {"storage": "100Gi"},
            "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": f"vol-{self.random.getrandbits(68):017x}"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }
        yield self.item("v1", "PersistentVolume", volume) | {"spec": spec, "status": {"phase": "Bound"}}

    def budget(self, app: App) -> Json:
        quarter = -(-app.replicas // 4)
        limits: list[tuple[Json, int]] = [
            ({"maxUnavailable": 1}, 1),
            ({"maxUnavailable": "25%"}, quarter),
            ({"minAvailable": app.replicas - quarter}, quarter),
        ]
        limit, allowed = self.random.choice(limits)
        status = {
            "currentHealthy": app.replicas,
            "desiredHealthy": app.replicas - allowed,
            "disruptionsAllowed": allowed,
            "expectedPods": app.replicas,
            "observedGeneration": 1,
        }
        budget = self.item("policy/v1", "PodDisruptionBudget", app.name, namespace=app.namespace, generation=1)
        return budget | {"spec": {**limit, "selector": selector(app.name)}, "status": status}


def write_dump(path: Path, objects: Iterator[Json]) -> None:
    """Write a List in kubectl's order: sorted keys, and one kind after another. Indentation is left out."""
    by_kind: dict[str, list[str]] = {}
    for item in objects:
        by_kind.setdefault(item["kind"], []).append(json.dumps(item, separators=(",", ":"), sort_keys=True))
    with path.open("w", encoding="utf-8", newline="\n") as out:
        out.write('{"apiVersion":"v1","items":[')
        lines = (line for kind in by_kind.values() for line in kind)
        out.writelines(f"{',' if index else ''}\n{line}" for index, line in enumerate(lines))
        out.write('\n],"kind":"List","metadata":{"resourceVersion":""}}\n')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("nodes", metavar="NODES", type=int, help="how many nodes, at least one for each zone")
    parser.add_argument("out_dir", metavar="OUT_DIR", type=Path, help="made if it does not exist")
    arguments = parser.parse_args()
    if arguments.nodes < len(ZONES):
        parser.error(f"NODES must be at least {len(ZONES)}")
    arguments.out_dir.mkdir(parents=True, exist_ok=True)
    write_dump(arguments.out_dir / "cluster.json", Cluster(arguments.nodes).objects())
    (arguments.out_dir / "fleet.yaml").write_text(FLEET.format(nodes=arguments.nodes), encoding="utf-8")


if __name__ == "__main__":
    main()

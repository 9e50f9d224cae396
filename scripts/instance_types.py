#!/usr/bin/env python3
"""Writes the built-in table of EC2 instance types from DescribeInstanceTypes.

Needs boto3, and uses the standard credentials and AWS_ENDPOINT_URL. The table in the repository
comes from moto, which carries a copy of the real answer:

    moto_server -H 127.0.0.1 -p 5000 &
    AWS_ENDPOINT_URL=http://127.0.0.1:5000 AWS_ACCESS_KEY_ID=x AWS_SECRET_ACCESS_KEY=x \\
        AWS_EC2_METADATA_DISABLED=true scripts/instance_types.py
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import boto3  # type: ignore[import-untyped, import-not-found, unused-ignore]

TABLE = (
    Path(__file__).resolve().parent.parent / "crates/providers/aws/data/instance-types.tsv"
)
# Mac and 32-bit architectures cannot be Kubernetes nodes.
ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}

Description = Mapping[str, Any]


class Row(NamedTuple):
    """One line of the table. The AWS catalog reads the columns in this order."""

    name: str
    arch: str
    vcpus: int
    memory_mib: int
    interfaces: int
    addresses_per_interface: int
    nvidia_gpus: int
    amd_gpus: int
    neuron_devices: int
    network_cards: int
    efa_interfaces: int


def gpus(description: Description, maker: str) -> int:
    """Counts one maker's GPUs. A slice of a GPU is listed as zero, and pods see it as one."""
    listed = description.get("GpuInfo", {}).get("Gpus", [])
    return sum(
        max(gpu.get("Count", 0), 1)
        for gpu in listed
        if gpu.get("Manufacturer") == maker
    )


def interfaces(network: Description) -> int:
    """Counts the interfaces of the default network card, the only one that pods get addresses on."""
    for card in network.get("NetworkCards", []):
        if card.get("NetworkCardIndex") == network.get("DefaultNetworkCardIndex", 0):
            return int(card["MaximumNetworkInterfaces"])
    return int(network["MaximumNetworkInterfaces"])


def row(description: Description) -> Row | None:
    """Condenses a description, unless the type cannot be a node."""
    supported = description["ProcessorInfo"]["SupportedArchitectures"]
    arch = next(
        (ARCHITECTURES[name] for name in supported if name in ARCHITECTURES), None
    )
    if arch is None:
        return None
    neuron = description.get("NeuronInfo", {}).get("NeuronDevices", [])
    efa = description["NetworkInfo"].get("EfaInfo", {})
    return Row(
        name=description["InstanceType"],
        arch=arch,
        vcpus=description["VCpuInfo"]["DefaultVCpus"],
        memory_mib=description["MemoryInfo"]["SizeInMiB"],
        interfaces=interfaces(description["NetworkInfo"]),
        addresses_per_interface=description["NetworkInfo"]["Ipv4AddressesPerInterface"],
        nvidia_gpus=gpus(description, "NVIDIA"),
        amd_gpus=gpus(description, "AMD"),
        neuron_devices=sum(device.get("Count", 0) for device in neuron),
        network_cards=description["NetworkInfo"].get("MaximumNetworkCards", 1),
        efa_interfaces=efa.get("MaximumEfaInterfaces", 0),
    )


def describe(region: str) -> Iterator[Description]:
    """Yields every instance type of a region."""
    for page in (
        boto3.client("ec2", region_name=region)
        .get_paginator("describe_instance_types")
        .paginate()
    ):
        yield from page["InstanceTypes"]


def main() -> None:
    """Replaces the table."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--region", default="us-east-1", help="the region to ask (default: %(default)s)"
    )
    parser.add_argument(
        "--output",
        type=Path,
        default=TABLE,
        help="where to write (default: the built-in table)",
    )
    args = parser.parse_args()

    rows = sorted(filter(None, map(row, describe(args.region))))
    if not rows:
        sys.exit(f"{args.region} lists no instance types; {args.output} is unchanged")
    lines = [
        "# Made by scripts/instance_types.py. Do not edit.",
        "# " + "\t".join(Row._fields),
    ]
    lines += ["\t".join(map(str, each)) for each in rows]
    args.output.write_text("\n".join(lines) + "\n", encoding="utf-8")
    print(f"wrote {len(rows)} instance types to {args.output}", file=sys.stderr)


if __name__ == "__main__":
    main()

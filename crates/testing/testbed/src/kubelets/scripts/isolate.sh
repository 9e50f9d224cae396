#!/usr/bin/env bash
# Runs a command in namespaces and cgroups of its own, on a bridge with no route out.
# When it ends, so does every process and mount below it.
set -euo pipefail
source "$(dirname "$0")/cgroups.sh"

if (($$ != 1)); then
    cgroup=remuda-kubelets-$$-$RANDOM
    trap 'remove_cgroups "$cgroup" || exit 1' EXIT
    (
        enter_cgroups "$cgroup" 24
        exec unshare --net --mount --pid --mount-proc --kill-child bash "$0" "$@"
    )
    exit
fi

ip link set lo up
# A bridge with no address of its own takes another as ports come and go.
ip link add br0 up address 02:00:00:00:00:01 type bridge
ip address add 10.200.0.1/24 dev br0
# A connection to a ClusterIP needs some route, before kube-proxy's rules redirect it.
ip route add 10.96.0.0/16 dev br0
echo 1 >/proc/sys/net/ipv4/ip_forward

# This shell stays as PID 1, to reap orphans.
"$@"
exit

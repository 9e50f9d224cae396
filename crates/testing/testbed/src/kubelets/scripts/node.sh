#!/usr/bin/env bash
# Runs containerd, a kubelet and kube-proxy in namespaces of their own, until standard input closes.
# It starts under isolate.sh, in an empty folder beside image.tar. Arguments go to the kubelet.
# A file named `restart` in that folder restarts the kubelet and all containers, and is then removed.
#
#   NAME           the node's name
#   NUMBER         it gets 10.200.0.NUMBER, and its pods 10.244.NUMBER.0/24. Number 1 shares the caller's network.
#   PROGRAMS       the folder with kubelet and kube-proxy
#   KUBECONFIG
#   VOLUME_DRIVER  set, if it has the driver testbed/disk
set -euo pipefail
scripts=$(dirname "$0")
source "$scripts/cgroups.sh"
address=10.200.0.$NUMBER
pods=10.244.$NUMBER.0/24

if (($$ != 1)); then
    ip route add "$pods" via "$address" dev br0
    enter_cgroups "node-$NUMBER" 4
    namespaces=(--mount --pid --uts --ipc --cgroup)
    ((NUMBER == 1)) || namespaces+=(--net)
    exec unshare "${namespaces[@]}" --mount-proc --kill-child bash "$0" "$@" 3</proc/self/ns/net
fi

# Descriptor 3 is the bridge's network.
connect() {
    ip link set lo up
    ip link add eth0 up type veth peer name "node-$NUMBER" netns /proc/self/fd/3
    nsenter --net=/proc/self/fd/3 ip link set "node-$NUMBER" up master br0
    ip address add "$address/24" dev eth0
    ip route add default via 10.200.0.1
    # A packet for a pod that has gone would otherwise circle between the node and the bridge.
    ip route add unreachable "$pods"
    echo 1 >/proc/sys/net/ipv4/ip_forward
}

# These programs write to fixed paths, to cgroups, and to sysctls that no namespace covers. Each gets a private copy.
hide_the_machine() {
    local folder controllers hierarchies sysctl
    mount() { command mount --no-mtab "$@"; }
    hostname "$NAME"
    mkdir bin sysctls
    mount --bind "$PROGRAMS" bin
    for folder in /run /var/lib /var/log; do
        mount -t tmpfs node "$folder"
        mount --make-shared "$folder"
    done

    hierarchies=$(own_cgroups)
    umount --no-mtab --recursive /sys
    mount -t sysfs -o ro sysfs /sys
    mount -t tmpfs cgroup /sys/fs/cgroup
    while read -r controllers _; do
        mkdir "/sys/fs/cgroup/$controllers"
        mount -t cgroup -o "$controllers" cgroup "/sys/fs/cgroup/$controllers"
    done <<<"$hierarchies"

    mount --bind /proc/sys/net /proc/sys/net
    mount --rbind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    for sysctl in vm/{overcommit_memory,panic_on_oom} kernel/{panic,panic_on_oops,keys/root_max{keys,bytes}}; do
        cat "/proc/sys/$sysctl" >"sysctls/${sysctl##*/}"
        mount --bind "sysctls/${sysctl##*/}" "/proc/sys/$sysctl"
    done
}

# Here and below, nothing asks for a lower OOM score, which takes a capability that a container's root may lack.
start_containerd() {
    mkdir cni
    cat >cni/pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "ptp", "ipam": {"type": "host-local", "subnet": "$pods", "routes": [{"dst": "0.0.0.0/0"}]}}]}
END
    cat >containerd.toml <<END
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "testbed.invalid/busybox:1"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "${CNI_PATH:-/usr/lib/cni}", conf_dir = "$PWD/cni" }
END
    containerd --config=containerd.toml &>containerd.log &
    # Its socket exists before it listens, and ctr does not try a refused connection again.
    until ctr version &>/dev/null; do
        kill -0 $!
        sleep 0.2
    done
    ctr --namespace=k8s.io images import ../image.tar
}

start_kubelet() {
    [[ -z ${VOLUME_DRIVER:-} ]] || install -D /proc/self/fd/4 /var/lib/drivers/testbed~disk/disk
    # The only image cannot be pulled again, and the machine's other work is no reason to evict a pod.
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
volumePluginDir: /var/lib/drivers
resolvConf: ""
oomScoreAdj: 0
failSwapOn: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: 0%}
imageGCHighThresholdPercent: 100
END
    bin/kubelet --config=kubelet.yaml --kubeconfig="$KUBECONFIG" --node-ip="$address" "$@" &>>kubelet.log &
    kubelet=$!
}

# What a reboot does to Kubernetes: the kubelet ends, each container with it, and the kubelet starts again.
restart() {
    kill "$kubelet"
    wait "$kubelet" || true
    ctr --namespace=k8s.io tasks list --quiet | xargs -r -n 1 ctr --namespace=k8s.io tasks kill --signal=KILL || true
    sleep 2
    start_kubelet "$@"
}

# It leaves conntrack's settings alone, as some are the machine's.
start_kube_proxy() {
    bin/kube-proxy --kubeconfig="$KUBECONFIG" --proxy-mode=nftables --cluster-cidr=10.244.0.0/16 --oom-score-adj=0 \
        --conntrack-max-per-core=0 --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 \
        &>kube-proxy.log &
}

((NUMBER == 1)) || connect
# The repository may lie in a folder that is about to be hidden.
exec 3<&- 4<"$scripts/volume-driver.sh"
hide_the_machine
start_containerd
start_kubelet "$@"
start_kube_proxy
# `read` ends with over 128 when its time is up.
while read -r -t 0.2 _ || (($? > 128)); do
    [[ ! -e restart ]] || { restart "$@" && rm restart; }
done

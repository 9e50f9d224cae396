# shellcheck shell=bash
# cgroup v1. New cgroups lie below the caller's, so that its limits still hold.

# Prints the controllers of each hierarchy, and the folder of the caller's cgroup in it.
own_cgroups() {
    local controllers own
    while IFS=: read -r _ controllers own; do
        [[ -z $controllers || $controllers == name=* ]] || echo "$controllers /sys/fs/cgroup/$controllers$own"
    done </proc/self/cgroup
}

# enter_cgroups NAME THREADS
# Moves the calling shell into new cgroups, which weigh as much as that many busy threads. By default a whole cgroup
# weighs as much as one, and on a loaded machine its pods would starve until they dropped requests.
enter_cgroups() {
    local controllers parent
    while read -r controllers parent; do
        mkdir "$parent/$1"
        if [[ $controllers == cpuset ]]; then
            cat "$parent/cpuset.cpus" >"$parent/$1/cpuset.cpus"
            cat "$parent/cpuset.mems" >"$parent/$1/cpuset.mems"
        fi
        [[ ,$controllers, != *,cpu,* ]] || echo $(($2 * 1024)) >"$parent/$1/cpu.shares"
        echo "$BASHPID" >"$parent/$1/cgroup.procs"
    done <<<"$(own_cgroups)"
}

# Removes the cgroups of this name, with all below them. The kernel may take a moment to let go of one.
remove_cgroups() {
    local parent tries=300
    while read -r _ parent; do
        while [[ -d $parent/$1 ]] && ! find "$parent/$1" -depth -type d -delete 2>/dev/null; do
            ((--tries > 0)) || { echo "cannot remove the cgroup $parent/$1" >&2 && return 1; }
            sleep 0.1
        done
    done <<<"$(own_cgroups)"
}

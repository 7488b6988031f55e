# shellcheck shell=bash
# What the demos and the shell tests share. Sourcing it makes $scratch, which goes when the script ends.

scratch=$(mktemp -d -t millrace-XXXXXXXX)

clean_up() {
    local running
    mapfile -t running < <(jobs -p)
    ((${#running[@]} == 0)) || kill -KILL "${running[@]}" 2> /dev/null || true
    wait 2> /dev/null
    rm -rf "$scratch"
}
trap clean_up EXIT

fail() {
    echo "error: $*" >&2
    exit 1
}

# Usage: wait_until WHAT COMMAND...
wait_until() {
    local deadline=$((SECONDS + 60))
    until "${@:2}"; do
        ((SECONDS < deadline)) || fail "waited in vain for $1"
        sleep 0.05
    done
}

# Usage: start_node NAME COMMAND...
# Runs a node in the folder $scratch/NAME, and sets $address once it listens.
start_node() {
    local log=$scratch/$1.log
    mkdir "$scratch/$1"
    (cd "$scratch/$1" && exec "${@:2}" --secret-file "$scratch/secret") 2> "$log" &
    wait_until "$1 to start" test -s "$log"
    address=$(sed -n 's/^listening on //p' "$log")
    [[ $address ]] || fail "$1 did not start: $(cat "$log")"
}

make_secret() {
    (umask 077 && od -An -N32 -tx1 /dev/urandom | tr -d ' \n' > "$scratch/secret")
}

#!/usr/bin/env bash
# Times a C build alone, under `exec --observe`, and under strace for the same calls. Then times the
# hooks of an opaque call in a repository of 10,000 files, with and without their comparison.
#
#   benches/observe.sh DEEDBOOK SOURCES    SOURCES is a folder of C files, such as zstd's `lib`
set -euo pipefail
deedbook=$(realpath "$1")
sources=$(realpath "$2")
table=$(realpath "$(dirname "$0")/../capture/observe/src/linux/calls.rs")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
alone() { env -i HOME="$scratch" PATH=/usr/bin:/bin "$@"; }

cp -r "$sources" "$scratch/build"
cd "$scratch/build"
cat > Build.mk <<'END'
all.a: $(patsubst %.c,%.o,$(shell find . -name '*.c')) ; ar rcs $@ $^
%.o: %.c ; cc -w -O0 -c $< -o $@
END
build=(make -s -f Build.mk "-j$(nproc)")
calls=$(grep -o 'libc::SYS_[a-z_0-9]*, Call' "$table" |
    sed 's/libc::SYS_/?/; s/, Call//' | paste -sd,)
alone "$deedbook" init >/dev/null
# A shared machine's speed drifts by more than observing costs, so there are many rounds, and each way leads in turn.
ways=(plain observed strace plain observed)
for round in $(seq 21); do
    for way in "${ways[@]:round % 3:3}"; do
        find . -name '*.[oa]' -delete
        TIMEFORMAT="$way %R"
        case $way in
        plain) time alone "${build[@]}" ;;
        observed) time alone "$deedbook" exec --observe -- "${build[@]}" ;;
        strace) time alone strace -f --seccomp-bpf -o "$scratch/trace" -e "trace=execve,$calls" "${build[@]}" ;;
        esac
    done
done 2>&1 | sort -k1,1 -k2n | awk '
    NR % 21 == 1 { least = $2 }
    NR % 21 == 11 { median = $2 }
    NR % 21 == 0 { printf "%s: median %.2f s, from %.2f to %.2f\n", $1, median, least, $2 }'

mkdir "$scratch/repository"
cd "$scratch/repository"
for folder in $(seq 500); do
    mkdir "$folder"
    for file in $(seq 20); do echo "$folder $file" >"$folder/$file"; done
done
# Git reads each file again that is no older than its index.
sleep 1
alone sh -c 'git init -q; git add .; git -c gc.auto=0 -c user.name=A -c user.email=a@example.com commit -qm files'
hook() {
    local start=$EPOCHREALTIME
    printf '{"hook_event_name":"%s","session_id":"s","cwd":"%s","tool_name":"Bash","tool_use_id":"%s","tool_input":{"command":"make"}}' \
        "$1" "$PWD" "$2" | alone DEEDBOOK_NO_COMPARISON="$3" "$deedbook" hook claude-code
    echo "$1 off=${3:-0} $((${EPOCHREALTIME/./} - ${start/./}))"
}
for call in $(seq 21); do
    for off in "" 1; do
        hook PreToolUse "$call-$off" "$off"
        echo more >>"$call/1"
        hook PostToolUse "$call-$off" "$off"
        sleep 0.2
    done
done | sort -k1,2 -k3n | awk 'NR % 21 == 11 { printf "%s %s: median %.1f ms\n", $1, $2, $3 / 1000 }'

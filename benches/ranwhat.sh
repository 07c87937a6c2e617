#!/usr/bin/env bash
# Times `import` and `findings` against `ranwhat watch`, on the same Claude Code transcripts.
#
#   benches/ranwhat.sh DEEDBOOK RANWHAT FOLDER    FOLDER holds a folder of transcripts for each project
#
# The two take turns, each with a new home and an empty environment.
set -euo pipefail
deedbook=$(realpath "$1")
ranwhat=$(realpath "$2")
transcripts=$(realpath "$3")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

alone() { env -i HOME="$home" "$@" >"$home/output" 2>"$home/errors" || { cat "$home/errors" >&2; exit 1; }; }
ours() { alone "$deedbook" import "$transcripts" && alone "$deedbook" findings --json; }
theirs() { alone "$ranwhat" watch --root "$transcripts" --days 36500 --json; }

for round in 1 2 3; do
    for side in ours theirs; do
        home=$(mktemp -d -p "$scratch")
        TIMEFORMAT="$round $side: %R s"
        time "$side"
    done
done

#!/bin/sh
# Compresses a file with an unmodified bzip2 in a guest, paced to a deadline
# beside a busy neighbour. Run it as root, after make build.
set -eu

seconds=40
pacer=$(cd "$(dirname "$0")/../bin" && pwd)/pacer
dir=$(mktemp -d)
cd "$dir"
export PACER_CONFIG="$dir/data/client.yaml"

step() { printf '\n== %s\n' "$*"; }
field() { sed -n "s/^  \"$1\": \"\{0,1\}\([^\",]*\).*/\1/p" job.json; }
clock() { date -d "$(field "$1")" +%s.%N; }

step "Starting Pacer"
"$pacer" dev --data-dir data >/dev/null &
dev=$!
trap 'kill $dev 2>/dev/null && wait $dev; rm -rf "$dir"' EXIT
trap 'exit 130' INT TERM HUP
until [ -e "$PACER_CONFIG" ]; do
	kill -0 $dev 2>/dev/null || exit 1 # it has said why
	sleep 0.2
done
"$pacer" host list

step "Starting a best-effort neighbour that takes all the CPU it can"
"$pacer" run --detach --name neighbour --cpus "$(($(nproc) > 1 ? 2 : 1))" -- sh -c 'yes >/dev/null & yes >/dev/null' >/dev/null

step "Compressing 9 MiB of Pacer's own binary, to finish in $seconds seconds"
head -c 9M "$pacer" >sample
"$pacer" run --json --deadline ${seconds}s --work 22s --finish at \
	--input sample --progress input:sample --output sample.bz2 -- bzip2 sample >job.json

step "Result"
"$pacer" job list
bzip2 -dc sample.bz2 | cmp - sample
echo
echo "sample.bz2 unpacks to the original: $(wc -c <sample) bytes became $(wc -c <sample.bz2)"
awk -v asked=$seconds -v due="$(clock deadline)" -v done="$(clock finished_at)" 'BEGIN {
	printf "asked for %.2f s, achieved %.2f s: %.2f%% early\n", asked, asked - (due - done), 100 * (due - done) / asked
}'

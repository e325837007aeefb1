#!/bin/sh
# Times the two baseline peers, and prints the nanoseconds: `unshare -Urn run.sh NODE CHROMIUM IP`.
set -eu
node=$1 chromium=$2 ip=$3
cd "$(dirname "$0")"

# Chromium gathers no candidate without a default route.
"$ip" -batch - <<END
link set lo up
link add name near up type veth peer name far
link set far up
address add 198.18.0.2/24 dev near
route add default via 198.18.0.1
END
folder=$(mktemp -d)
trap 'rm -r "$folder"' EXIT
mkfifo "$folder/back" "$folder/forth"

started=$(date +%s%N)
timeout 60 "$node" peer.js answerer "$chromium" >"$folder/back" <"$folder/forth" &
timeout 60 "$node" peer.js offerer "$chromium" <"$folder/back" >"$folder/forth"
wait $!
echo $(($(date +%s%N) - started))

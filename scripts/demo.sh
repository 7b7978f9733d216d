#!/usr/bin/env bash
# The main job on twins, in a copy of inventories/demo so that it can be run again.
set -euo pipefail
cd "$(dirname "$0")/.."
work=${1:-build/demo}
rm -rf "$work/.fabctl"
mkdir -p "$work"
cp -R inventories/demo/{fabric.yaml,cabling.csv,allocations.lock,tenants,twins} "$work"
cd "$work"
unset FABCTL_INVENTORY

say() { printf '\n### %s\n' "$1"; }
run() { printf '\n$ %s\n' "$*"; "$@"; }

say "globex and initech are running. acme is one short file."
run cat tenants/acme.yaml
run fabctl push --tenant acme
run fabctl verify

say "Someone adds one IPv6 route on leaf1 by hand. No IPv4 test would notice."
route='ipv6 route vrf acme fd00:20::/64 egress-vrf globex fd00:20::2'
echo "$route"
config=.fabctl/twins/leaf1.cfg
awk -v route="$route" '/^router bgp/ { print route } { print }' "$config" > "$config.new"
mv "$config.new" "$config"
status=0
run fabctl verify || status=$?
[ "$status" -eq 1 ] || { echo "The leak was not caught." >&2; exit 1; }

say "A push takes it away again."
run fabctl push --tenant acme

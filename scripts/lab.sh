#!/usr/bin/env bash
# Boot a copy of an inventory in labs/, push its tenants over SSH, and check them by packets. The lab ends with this script.
set -euo pipefail
cd "$(dirname "$0")/.."
name=${1:-evpn}
work=build/lab-$name
unset "${!FABCTL_@}"
# labs/cloud has a BGP session with a password, which only this run needs to know.
LAB_BGP_PASSWORD=lab$RANDOM$RANDOM$RANDOM
export LAB_BGP_PASSWORD
mkdir -p "$work"
cp -R "labs/$name"/* "$work"
cd "$work"

run() { printf '\n$ %s\n' "$*"; "$@"; }

# A second Ctrl-C must not cut the cleaning up short.
trap 'trap "" INT TERM HUP; fabctl lab down' EXIT
trap 'exit 130' INT TERM HUP
fabctl lab down >/dev/null
run fabctl lab up
run fabctl -i .fabctl/lab push --all --yes
run fabctl lab probe

#!/usr/bin/env bash
# The server on twins, in a copy of inventories/demo. Its arguments go to `fabctl serve`.
set -euo pipefail
cd "$(dirname "$0")/.."
work=build/serve
unset FABCTL_INVENTORY FABCTL_DATABASE_URL FABCTL_WEBHOOK_URL
if [ ! -d "$work" ]; then
  mkdir -p "$work"
  cp -R inventories/demo/{fabric.yaml,cabling.csv,allocations.lock,tenants,twins} "$work"
  fabctl -i "$work" push --tenant acme >/dev/null 2>&1
fi
token=$(fabctl -i "$work" token create --role admin --name demo --days 1 2>/dev/null)
cat <<END
Log in with this token, or send it to the API. The host gpu10 is free.

  export TOKEN=$token
  curl -X PUT -H "Authorization: Bearer \$TOKEN" -d 'hosts: gpu10' http://127.0.0.1:${PORT:-8080}/api/v1/tenants/hooli

Ctrl-C stops the server. To start anew, delete $work.
END
exec fabctl -i "$work" serve --port "${PORT:-8080}" --interval 60 --name demo "$@"

#!/usr/bin/env bash
# A throw-away PostgreSQL for the tests and the benchmark, on a Unix socket.
#   export TEST_POSTGRES_URL=$(scripts/postgres.sh start)
#   scripts/postgres.sh stop
set -euo pipefail
# Debian keeps the server's programs off the PATH.
for folder in /usr/lib/postgresql/*/bin; do PATH=$folder:$PATH; done
as_owner=()
# PostgreSQL does not run as root.
if [ "$(id -u)" -eq 0 ]; then as_owner=(runuser -u postgres --); fi
cd /

case ${1:-} in
start)
  command -v initdb >/dev/null || { echo "PostgreSQL is not installed: apt-get install postgresql" >&2; exit 1; }
  home=$("${as_owner[@]}" mktemp -d /tmp/fabctl-postgres.XXXXXX)
  "${as_owner[@]}" "$(command -v initdb)" -D "$home/data" -U fabctl -A trust -E UTF8 --no-sync >/dev/null
  "${as_owner[@]}" "$(command -v pg_ctl)" -D "$home/data" -l "$home/log" -w start \
    -o "-c listen_addresses='' -c unix_socket_directories=$home -c max_connections=300" >/dev/null
  echo "postgresql://fabctl@/postgres?host=$home"
  ;;
stop)
  home=${TEST_POSTGRES_URL##*host=}
  [[ $home == /tmp/fabctl-postgres.* ]] || { echo "This script did not start TEST_POSTGRES_URL." >&2; exit 1; }
  "${as_owner[@]}" "$(command -v pg_ctl)" -D "$home/data" -m immediate -w stop >/dev/null
  rm -r "$home"
  ;;
*)
  echo "usage: $0 start | stop" >&2
  exit 2
  ;;
esac

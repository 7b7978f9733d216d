#!/usr/bin/env bash
# A real NetBox on loopback, for `make netbox-test`. It lives outside the project, and needs micromamba and gcc.
#
#   netbox.sh start        start it with an empty database; `source` the file that it names for the address and token
#   netbox.sh stop
#   netbox.sh run CMD...   start, run CMD with the address and token, and stop
set -euo pipefail

VERSION=${NETBOX_VERSION:-4.7.3}
export NETBOX_ROOT=${NETBOX_HOME:-/var/tmp/fabctl-netbox-$UID}/$VERSION
tools=$NETBOX_ROOT/tools/bin
run=$NETBOX_ROOT/run
callers_paths=("PATH=$PATH" "PYTHONPATH=${PYTHONPATH:-}")
export PATH=$NETBOX_ROOT/venv/bin:$tools:$PATH PGHOST=$run/postgres PGUSER=netbox
unset PYTHONPATH

as_database_user() {
  # PostgreSQL refuses to run as root.
  if ((UID == 0)); then (cd / && setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"); else "$@"; fi
}

install_once() {
  test -x "$tools/redis-server" ||
    nice micromamba create -y -q -p "$NETBOX_ROOT/tools" -c conda-forge python=3.12 postgresql redis-server
  test -x "$NETBOX_ROOT/venv/bin/netbox" && return
  "$tools/python" -m venv "$NETBOX_ROOT/venv"
  nice pip install --quiet --disable-pip-version-check "netbox==$VERSION"
}

secret() { python -c 'import secrets; print(secrets.token_hex(32))'; }

configure() {
  mkdir -p "$NETBOX_ROOT/conf"
  (umask 077 && cat >"$NETBOX_ROOT/conf/configuration.py") <<END
ALLOWED_HOSTS = ["127.0.0.1"]
DATABASES = {"default": {"NAME": "netbox", "USER": "netbox", "HOST": "$PGHOST", "CONN_MAX_AGE": 300}}
REDIS = {"tasks": {"URL": "unix://$run/redis.sock?db=0"}, "caching": {"URL": "unix://$run/redis.sock?db=1"}}
SECRET_KEY = "$(secret)"
API_TOKEN_PEPPERS = {1: "$(secret)"}
ISOLATED_DEPLOYMENT = True
CENSUS_REPORTING_ENABLED = False
END
}

start_databases() {
  mkdir -p "$run"
  mkdir -m 700 "$PGHOST"
  ((UID != 0)) || chown nobody "$PGHOST"
  as_database_user initdb -A trust -E UTF8 -U netbox --no-sync -D "$PGHOST/data" >/dev/null
  as_database_user pg_ctl -s -w -D "$PGHOST/data" -l "$PGHOST/log" -o "-F -h '' -k $PGHOST" start
  redis-server --port 0 --unixsocket "$run/redis.sock" --unixsocketperm 700 --save '' --daemonize yes \
    --dir "$run" --pidfile "$run/redis.pid" >/dev/null
  createdb netbox
  if test -f "$NETBOX_ROOT/empty.dump"; then
    pg_restore -d netbox "$NETBOX_ROOT/empty.dump"
  else
    echo "Making NetBox's tables. This takes about six minutes, once." >&2
    nice netbox migrate --no-input >"$NETBOX_ROOT/migrate.log"
    pg_dump -Fc -f "$run/empty.dump" netbox
    mv "$run/empty.dump" "$NETBOX_ROOT"
  fi
}

start() {
  mkdir -p "$NETBOX_ROOT"
  test -O "$NETBOX_ROOT/.." || { echo "$NETBOX_ROOT belongs to another user. Set NETBOX_HOME." >&2 && exit 2; }
  stop
  install_once
  configure
  start_databases
  local port token
  token=$(netbox shell --no-imports -c '
from users.models import Token, User
token = Token(user=User.objects.create(username="admin", is_superuser=True))
token.save()
print(f"nbt_{token.key}.{token.token}")' | tail -n 1)
  port=$(python -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
  gunicorn --bind "127.0.0.1:$port" --timeout 300 --daemon --pid "$run/gunicorn.pid" --error-logfile "$run/gunicorn.log" netbox.wsgi
  curl --silent --noproxy '*' --retry 60 --retry-connrefused --retry-delay 1 --output /dev/null "http://127.0.0.1:$port/api/"
  (umask 077 && echo "export TEST_NETBOX_URL=http://127.0.0.1:$port TEST_NETBOX_TOKEN=$token" >"$run/env")
}

stop_process() {
  local pid
  # A file that outlived its process may name somebody else's by now.
  test -f "$run/$1.pid" && pid=$(<"$run/$1.pid") && grep -qs "$1" "/proc/$pid/cmdline" || return 0
  kill -INT "$pid"
  for _ in {1..400}; do
    grep -qs "$1" "/proc/$pid/cmdline" || break
    sleep 0.1
  done
}

stop() {
  stop_process gunicorn
  stop_process redis
  if test -f "$PGHOST/data/postmaster.pid"; then as_database_user pg_ctl -s -D "$PGHOST/data" -m immediate stop || true; fi
  rm -rf "$run"
}

case ${1:-} in
start)
  start
  echo "$run/env"
  ;;
stop) stop ;;
run)
  trap stop EXIT
  start
  # shellcheck source=/dev/null
  source "$run/env"
  env -u PGHOST -u PGUSER "${callers_paths[@]}" "${@:2}"
  ;;
*) sed -n '2,6s/^# \?//p' "$0" >&2 && exit 2 ;;
esac

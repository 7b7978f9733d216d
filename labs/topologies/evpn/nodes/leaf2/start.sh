#!/bin/sh
# Boots a lab switch, in a container or in a namespace. /startup has its configs, and /keys the lab's keys.
set -eu
export PATH=/usr/sbin:/usr/bin:/sbin:/bin

# containerlab adds the cables after the container has started, and says how many.
until [ "$(ip -o link show type veth | grep -Evc ' (eth0@|clab-)')" -ge "${CLAB_INTFS:-0}" ]; do sleep 0.2; done

# Docker's rules for its name server would count as rules that fabctl does not understand.
nft flush ruleset
mkdir -p /etc/network /etc/frr /etc/iproute2/rt_tables.d /run/network /run/frr /run/sshd /var/tmp/network
# A switch that starts again keeps what it has saved.
if [ ! -e /etc/frr/booted ]; then
  cp /startup/interfaces /etc/network/interfaces
  cp /startup/frr.conf /etc/frr/frr.conf
  echo 'service integrated-vtysh-config' >/etc/frr/vtysh.conf
  touch /etc/frr/booted
fi
chown -R frr:frr /etc/frr /run/frr

ifup -a
for daemon in zebra bgpd staticd bfdd; do
  /usr/lib/frr/$daemon --daemon --profile datacenter --vty_port 0
done
vtysh --boot

id admin >/dev/null 2>&1 || useradd --create-home --password '*' --shell /bin/bash admin
echo 'admin ALL=(root) NOPASSWD: ALL' >/etc/sudoers.d/admin
if [ -e /keys/host_key ]; then
  install -m 600 /keys/host_key /run/sshd/host_key
elif [ ! -e /run/sshd/host_key ]; then
  ssh-keygen -q -t ed25519 -N '' -f /run/sshd/host_key
fi
install -m 644 /keys/authorized_keys /run/authorized_keys
exec /usr/sbin/sshd -D -e -f /dev/null -h /run/sshd/host_key -o AuthorizedKeysFile=/run/authorized_keys \
  -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no -o UsePAM=no

#!/bin/sh
# What the QEMU guest runs, in busybox. Every node gets namespaces and a writable overlay of the outer machine's files.
mkdir -p /proc /sys /dev /roots /pids

kernel_files() {
  mount -t proc proc "$1/proc"
  mount -t sysfs sysfs "$1/sys"
  mount -t devtmpfs dev "$1/dev"
  mkdir -p "$1/dev/pts"
  mount -t devpts -o gid=5,mode=620 devpts "$1/dev/pts"
}

# make_root NAME: what is private to the outer machine is covered, and may be unreadable anyway.
make_root() {
  root=/roots/$1/root
  mkdir -p "$root" "/roots/$1/upper" "/roots/$1/work"
  mount -t overlay -o "lowerdir=/base:/host,upperdir=/roots/$1/upper,workdir=/roots/$1/work" overlay "$root"
  kernel_files "$root"
  for folder in run tmp root home var/tmp var/log etc/frr etc/network etc/sudoers.d etc/iproute2/rt_tables.d; do
    mkdir -p "$root/$folder"
    mount -t tmpfs -o mode=755 tmpfs "$root/$folder"
  done
  chmod 1777 "$root/tmp" "$root/var/tmp"
  cp -R /base/usr/share/ifupdown2-settings "$root/etc/network/ifupdown2"
  echo "127.0.0.1 localhost $(hostname)" >"$root/etc/hosts"
}

# node NAME COMMAND [FOLDER MOUNTPOINT]...: runs in the node's own namespaces, once the cables are in.
if [ "$1" = node ]; then
  name=$2 command=$3
  shift 3
  hostname "$name"
  echo $$ >"/pids/$name"
  [ "$command" != "sleep infinity" ] || exec sleep 2147483647
  until [ -e /cabled ]; do sleep 0.2; done
  make_root "node-$name"
  # `ip vrf exec` keeps a cgroup for each VRF's name, which the nodes would otherwise share.
  mount -t cgroup2 cgroup2 "$root/sys/fs/cgroup"
  mkdir "$root/sys/fs/cgroup/$name"
  echo $$ >"$root/sys/fs/cgroup/$name/cgroup.procs"
  while [ $# -gt 0 ]; do
    mkdir -p "$root$2"
    mount --bind "/labfiles/$1" "$root$2"
    shift 2
  done
  exec chroot "$root" /bin/sh -c "exec $command"
fi

kernel_files ""

# /base lies in memory, and above /host in every node's overlay. A file that is not copied is read from /host.
for link in bin sbin lib lib64; do
  if [ -L /host/$link ]; then cp -P /host/$link /base; fi
done
chroot /host /bin/tar --create --dereference --hard-dereference --files-from - </labfiles/qemu/in-memory 2>/dev/null |
  tar -x -C /base

mkdir -p /base/etc
awk -F: '$3 < 1000 && $1 != "admin"' /host/etc/passwd | sed 's|^root:.*|root:x:0:0::/root:/bin/bash|' >/base/etc/passwd
awk -F: '$3 < 1000 && $1 != "admin" {print $1 ":x:" $3 ":" ($4 ~ /frr/ ? "frr" : "")}' /host/etc/group >/base/etc/group
awk -F: '{print $1 ":*:19000::::::"}' /base/etc/passwd >/base/etc/shadow
awk -F: '{print $1 ":*::"}' /base/etc/group >/base/etc/gshadow
printf 'Defaults use_pty\nroot ALL=(ALL) ALL\n@includedir /etc/sudoers.d\n' >/base/etc/sudoers
chmod 440 /base/etc/sudoers /base/etc/shadow /base/etc/gshadow
touch /base/etc/.pwd.lock /base/etc/passwd- /base/etc/shadow- /base/etc/group- /base/etc/gshadow-

. /labfiles/qemu/nodes.sh
until [ "$(ls /pids | wc -l)" -ge "$count" ]; do sleep 0.1; done

make_root beside
beside=$root
mkdir -p $beside/run/sshd $beside/run/pids
cp /pids/* $beside/run/pids
cp /labfiles/keys/host_key /labfiles/keys/authorized_keys $beside/run
chmod 600 $beside/run/host_key $beside/run/authorized_keys
. /labfiles/qemu/cables.sh | chroot $beside /bin/ip -batch - || poweroff -f
. /labfiles/qemu/management.sh
touch /cabled
chroot $beside /usr/sbin/sshd -e -f /dev/null -h /run/host_key -o AuthorizedKeysFile=/run/authorized_keys \
  -o PasswordAuthentication=no -o KbdInteractiveAuthentication=no -o UsePAM=no

# A switch whose start-up has failed would otherwise be waited for until the time is out.
while sleep 1; do
  for file in /pids/*; do
    read -r pid <"$file"
    [ -e "/proc/$pid/exe" ] || { echo "${file##*/} has stopped."; poweroff -f; }
  done
done

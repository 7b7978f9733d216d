# A Linux switch, and a lab's hosts: docker build --tag fabctl-lab:latest labs
# The topology starts each switch with its own nodes/<name>/start.sh.
FROM debian:12-slim
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
      dnsmasq-base frr ifupdown2 iproute2 isc-dhcp-client isc-dhcp-relay kmod nftables \
      openssh-server procps python3 sudo \
 && rm -rf /var/lib/apt/lists/* /etc/ssh/ssh_host_*
CMD ["sleep", "infinity"]

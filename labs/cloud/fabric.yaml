# Two Linux leaves with a BGP gateway, hosts that speak BGP, a peering, a shared service and DHCP.
# `make lab LAB=cloud` boots it; without a lab it runs on twins.
format: 1
platform: linux
driver: twin
devices:
  leaf1: {asn: 65101, router_id: 10.1.0.1}
  leaf2: {asn: 65102, router_id: 10.1.0.2}

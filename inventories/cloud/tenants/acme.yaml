hosts: gpu[01-02]
networks:
  front: {nics: frontend, mtu: 9000, dhcp_relay: boot, uses: models}
  k8s: {nics: frontend, tagged: true, host_bgp: {asn: 64600, accept: [198.51.100.0/28, "2001:db8:a::/64"]}}
  rails: {nics: backend, attach: routed, mtu: 9216}
gateways:
  internet:
    hosts: fw[1-2]
    bgp: {asn: 64999, bfd: true, password_env: ACME_BGP_PASSWORD}
    accept: default
    announce: [front, k8s]
  office:
    hosts: dx1
    vlan: 310
    ipv4: 169.254.10.0/31
    bgp: {asn: 64512}
    accept: [172.20.0.0/16]
    announce: [front]
peers:
  globex: {ours: [front], theirs: [api]}

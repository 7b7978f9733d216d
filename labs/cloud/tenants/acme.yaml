hosts: gpu[1-2]
networks:
  front:
    nics: frontend
    uses: [store]
    dhcp_relay: store
    host_bgp: {asn: 64600, accept: [198.51.100.0/28]}
gateways:
  internet:
    hosts: fw1
    bgp: {asn: 64999, bfd: true, password_env: LAB_BGP_PASSWORD}
    accept: [203.0.113.0/24, "2001:db8::/32"]
    announce: [front]
peers:
  globex: {ours: [front], theirs: [api]}

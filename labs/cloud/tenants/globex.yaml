hosts: gpu[3-4]
networks:
  api:
    nics: frontend
    # Linux relays DHCPv6 only inside a VRF, so this server is the tenant's own.
    dhcp_relay: ["fd00:db::67"]
  db:
    nics: frontend
    tagged: true
    ipv6: fd00:db::/64
    addresses: {"gpu4:eth0": "fd00:db::67"}
peers:
  acme: {ours: [api], theirs: [front]}

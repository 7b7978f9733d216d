hosts: gpu[03-04]
networks:
  front: {nics: frontend, dhcp_relay: boot, uses: models}
  api: {nics: frontend, tagged: true}
  rails: {nics: backend, attach: routed, mtu: 9216}
gateways:
  internet: {hosts: "fw[1-2]", accept: default, announce: [front]}
peers:
  acme: {ours: [api], theirs: [front]}

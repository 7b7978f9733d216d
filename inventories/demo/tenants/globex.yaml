hosts: gpu[05-07]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend, ipv4: 10.20.0.0/24, ipv6: "fd00:20::/64"}

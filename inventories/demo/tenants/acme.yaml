hosts: gpu[01-04]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend, ipv4: /24, ipv6: /64}

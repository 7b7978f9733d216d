hosts: gpu[3-4]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend, mtu: 1400}
  nfs: {nics: frontend, kind: storage}

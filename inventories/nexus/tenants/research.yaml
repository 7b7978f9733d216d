hosts: gpu[01-02]
networks:
  compute: {nics: backend, attach: routed}
  front: {nics: frontend}
  nfs: {nics: frontend, kind: storage}
uses: [datalake]
gateway: fw1

# Two trays, and a cluster of its own.
hosts: tray[1-2]
networks:
  front: {nics: frontend}
  nfs: {nics: frontend, kind: storage}
storage: nas1
kubernetes: k8s-bank

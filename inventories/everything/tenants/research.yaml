# Two trays as a node pool under the shared control plane.
hosts: tray[3-4]
networks:
  front: {nics: frontend}
  nfs: {nics: frontend, kind: storage}
groups:
  train: tray3
  serve: tray4
allow:
  - {from: serve, to: train, tcp: 8000}
storage: nas1
kubernetes: {cluster: k8s-campus, grain: pool, admins: "oidc:research"}

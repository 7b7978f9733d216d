# Two slices of one GPU, and a namespace.
gpus:
  hgx1: {gpu: 7, mig: [2g.20gb, 1g.10gb]}
kubernetes: {cluster: k8s-campus, grain: namespace}

# Half of a shared server, and a namespace on it.
gpus: {hgx1: 0-3}
kubernetes: {cluster: k8s-campus, grain: namespace}

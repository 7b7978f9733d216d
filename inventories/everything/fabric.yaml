# Every plane at once, on twins: Ethernet with groups, InfiniBand, NVLink, shared GPUs, storage and Kubernetes.
# The enterprise posture warns of the shared server and of the shared control plane. Nothing is pushed yet.
format: 1
posture: enterprise
platform: eos
driver: twin
devices:
  spine1: {role: spine, asn: 65000, router_id: 10.0.0.1}
  leaf1: {asn: 65101, router_id: 10.1.0.1}
  leaf2: {asn: 65102, router_id: 10.1.0.2}
  sm1: {platform: opensm}
  rack1: {platform: nvos}
  hgx1: {platform: gpu-host}
  nas1: {platform: ontap}
  k8s-bank: {platform: kubernetes}
  k8s-campus: {platform: kubernetes, shared_nodes: hgx1}

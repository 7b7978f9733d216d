# A whole GPU cloud on twins: an EOS frontend with two borders, and Cumulus rails that are a fabric of their own.
# Nothing is pushed yet. docs/tutorial-cloud.md walks through it.
format: 1
posture: gpu-cloud
platform: eos
driver: twin
devices:
  spine1: {role: spine, asn: 65000, router_id: 10.0.0.1, fabric: frontend}
  leaf1: {asn: 65101, router_id: 10.1.0.1}
  leaf2: {asn: 65102, router_id: 10.1.0.2}
  border1: {asn: 65111, router_id: 10.1.1.1}
  border2: {asn: 65112, router_id: 10.1.1.2}
  oob1: {asn: 65121, router_id: 10.1.2.1}
  rspine1: {platform: nvue, role: spine, asn: 65200, router_id: 10.2.0.1, fabric: backend}
  rail1: {platform: nvue, asn: 65201, router_id: 10.3.0.1}
  rail2: {platform: nvue, asn: 65202, router_id: 10.3.0.2}

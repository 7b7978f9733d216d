description: DHCP, and the images that hosts boot and are wiped from.
hosts: boot1
dhcp: true
ports: {tcp: [80, 443]}
accepted: {by: the platform team, reason: It serves only signed images.}

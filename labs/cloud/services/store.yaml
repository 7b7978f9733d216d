hosts: nas1
networks:
  data: {nics: frontend, ipv6: none}
ports: {tcp: [2049]}
dhcp: true
accepted: {by: the lab, reason: It has no data.}

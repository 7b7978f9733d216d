hosts: gpu5
uses: [store]
networks:
  front: {nics: frontend, attach: routed, dhcp_relay: store}

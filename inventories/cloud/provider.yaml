# Every NIC with the role bmc is the provider's, with or without this file.
networks:
  bmc: {dhcp_relay: boot}
staging: boot

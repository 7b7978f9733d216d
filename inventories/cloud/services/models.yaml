description: Model weights, over NFS and HTTPS.
hosts: nfs1
ports: {tcp: [443, 2049], ping: true}
accepted: {by: the platform team, reason: Its exports are read-only and hold no tenant's data.}

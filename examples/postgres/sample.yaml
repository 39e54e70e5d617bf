apiVersion: examples.stagehost.dev/v1
kind: Postgres
metadata:
  name: shop
spec:
  storage: 10Gi
  roles: [web]
  databases:
    - {name: orders, owner: web}
  backup:
    schedule: "0 3 * * *"
    timeZone: Europe/Berlin

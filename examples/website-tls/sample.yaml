apiVersion: examples.stagehost.dev/v1
kind: Website
metadata:
  name: shop
  namespace: default
  annotations:
    examples.stagehost.dev/tls-host: shop.example.com
spec:
  html: <h1>Shop</h1>

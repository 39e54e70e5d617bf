apiVersion: examples.stagehost.dev/v2
kind: Website
metadata:
  name: shop
  namespace: default
  labels:
    examples.stagehost.dev/protected: "true"
spec:
  html: <h1>Shop</h1>
  server:
    image: nginx:1.27-alpine

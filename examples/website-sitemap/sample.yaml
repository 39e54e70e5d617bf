apiVersion: examples.stagehost.dev/v2
kind: Website
metadata:
  name: blog
  namespace: default
  annotations:
    examples.stagehost.dev/public-url: https://blog.example.com
spec:
  html: <h1>Three languages, one pipeline</h1>
  server:
    replicas: 2

apiVersion: examples.stagehost.dev/v1
kind: Website
metadata:
  name: hello
  namespace: default
spec:
  replicas: 2
  html: <h1>Hello from a wasm module</h1>

apiVersion: examples.stagehost.dev/v1
kind: Greeting
metadata:
  name: world
  namespace: default
spec:
  name: world

apiVersion: v1
kind: Namespace
metadata:
  name: team-a
  labels:
    examples.stagehost.dev/secrets-from: default
---
apiVersion: v1
kind: Secret
metadata:
  name: registry-login
  namespace: default
stringData:
  password: example
---
apiVersion: examples.stagehost.dev/v1
kind: SecretSync
metadata:
  name: registry-login
  namespace: default
spec:
  secretName: registry-login

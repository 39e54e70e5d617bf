# The image to run. None is published, so make one with: make image
image: ""
imagePullSecrets: []

# Which of the plugins in the image's /bundled to run, such as resource-graph. Each needs its roles from stagehost rbac.
bundledPlugins: []

# Of the host, or of each shard. One leads, and the rest stand by.
replicas: 2

# Each is a name and a label selector, such as {name: a, selector: shard=a}. With none, one host serves every object.
shards: []

# OCI repositories and https URLs that Plugins may be pulled from. With none, any is allowed.
allowedSources: []
# Refuses a pulled module that is not signed.
requireSignatures: false
# PEM public keys, of which one must have signed every pulled module.
trustedKeys: []

# cluster-api or secrets. Either lets the host read every Secret.
fleet: ""

# Lets plugins mutate, validate and convert. The right to register webhooks lets the host see and change any write.
# Before you turn it off, delete the webhooks as docs/admission.md says.
webhooks: true

# More flags of stagehost run.
args: []
env: []

# Set it to false to leave the host's own CRDs as they are.
crds: true

cache:
  # Gives each replica a volume that outlives its Pod, and makes the host a StatefulSet.
  persistent: false
  size: 2Gi
  storageClass: ""

monitoring:
  # These two need the Prometheus operator's CRDs.
  podMonitor: false
  rules: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  labels: {}

resources:
  requests: {cpu: 100m, memory: 512Mi}
  limits: {memory: 3Gi}
# Set it to null where the cluster picks the group, as OpenShift does.
fsGroup: 65532
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
volumes: []
volumeMounts: []

{{- $values := .Values }}
{{- range $shard := or .Values.shards (list (dict)) }}
{{- $name := "stagehost" }}
{{- with $shard.name }}{{ $name = print "stagehost-" . }}{{ end }}
{{- $labels := dict "app.kubernetes.io/name" "stagehost" "app.kubernetes.io/instance" $name | toJson }}
---
apiVersion: apps/v1
kind: {{ if $values.cache.persistent }}StatefulSet{{ else }}Deployment{{ end }}
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | toJson }}
  labels: {{ $labels }}
spec:
  replicas: {{ $values.replicas }}
  # Time for a new standby to compile its modules before the next replica goes.
  minReadySeconds: 15
  selector:
    matchLabels: {{ $labels }}
  {{- if $values.cache.persistent }}
  podManagementPolicy: Parallel
  volumeClaimTemplates:
    - metadata: {name: cache}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: {{ toJson $values.cache.size }}}
        {{- with $values.cache.storageClass }}
        storageClassName: {{ toJson . }}
        {{- end }}
  {{- end }}
  template:
    metadata:
      labels: {{ $labels }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: stagehost
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
        {{- with $values.fsGroup }}
        fsGroup: {{ toJson . }}
        {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{ $labels }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with index $values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: stagehost
          image: {{ required "image must be set; none is published, so make one with: make image" $values.image | toJson }}
          args:
            - run
            - --plugins=/plugins
            {{- range $values.bundledPlugins }}
            - --plugin-file=/bundled/{{ . }}.wasm
            {{- end }}
            - --cache-dir=/var/cache/stagehost
            - --leader-elect
            - --log-format=json
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            {{- if $values.webhooks }}
            - --webhook-bind-address=:9443
            - --webhook-service=stagehost-webhook
            {{- end }}
            {{- if $shard }}
            - {{ print "--shard-name=" $shard.name | toJson }}
            - {{ print "--watch-label-selector=" $shard.selector | toJson }}
            {{- end }}
            {{- range $values.allowedSources }}
            - {{ print "--allowed-sources=" . | toJson }}
            {{- end }}
            {{- if $values.requireSignatures }}
            - --require-signatures
            {{- end }}
            {{- range $values.trustedKeys }}
            - --trusted-key=/etc/stagehost/keys/{{ sha256sum . }}.pub
            {{- end }}
            {{- with $values.fleet }}
            - --fleet={{ . }}
            {{- end }}
            {{- range $values.args }}
            - {{ toJson . }}
            {{- end }}
          {{- range $field := list "env" "resources" }}
          {{- with index $values $field }}
          {{ $field }}: {{ toJson . }}
          {{- end }}
          {{- end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: probes, containerPort: 8081}
            {{- if $values.webhooks }}
            - {name: webhook, containerPort: 9443}
          lifecycle:
            # Time for the Service to stop sending requests here.
            preStop: {sleep: {seconds: 5}}
            {{- end }}
          livenessProbe:
            httpGet: {path: /healthz, port: probes}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: probes}
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cache, mountPath: /var/cache/stagehost}
            {{- if $values.trustedKeys }}
            - {name: keys, mountPath: /etc/stagehost/keys, readOnly: true}
            {{- end }}
            {{- range $values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if not $values.cache.persistent }}
        - name: cache
          emptyDir: {}
        {{- end }}
        {{- if $values.trustedKeys }}
        - name: keys
          configMap: {name: stagehost-keys}
        {{- end }}
        {{- range $values.volumes }}
        - {{ toJson . }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  namespace: {{ $.Release.Namespace | toJson }}
  labels: {{ $labels }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{ $labels }}
{{- end }}
{{- with .Values.trustedKeys }}
---
# A key's hash is its name, so that changing the keys restarts the hosts.
apiVersion: v1
kind: ConfigMap
metadata:
  name: stagehost-keys
  namespace: {{ $.Release.Namespace | toJson }}
  labels: {app.kubernetes.io/name: stagehost}
data:
  {{- range . }}
  {{ sha256sum . }}.pub: {{ toJson . }}
  {{- end }}
{{- end }}

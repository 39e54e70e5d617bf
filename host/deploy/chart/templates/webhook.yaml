{{- if .Values.webhooks }}
apiVersion: v1
kind: Service
metadata:
  name: stagehost-webhook
  namespace: {{ .Release.Namespace | toJson }}
  labels: {app.kubernetes.io/name: stagehost}
spec:
  # Every replica of every shard answers.
  selector: {app.kubernetes.io/name: stagehost}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- end }}

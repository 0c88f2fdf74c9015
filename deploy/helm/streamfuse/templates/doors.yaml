{{- if include "streamfuse.clustered" . }}
{{- $out := .Values.cluster.out }}
{{- if or (not .Values.cluster.secretName) (not (contains "://" $out)) (hasPrefix "file:" (lower $out)) }}
{{- fail "A cluster needs both cluster.secretName and a cluster.out that every pod can reach, such as s3://bucket/stream." }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "streamfuse.name" . | quote }}
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.cluster.doors }}
  # The last door to stop ends the partitions, and a door whose flags are refused should replace no other.
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "streamfuse.serverLabels" . | nindent 6 }}
  template:
    {{- include "streamfuse.server" . | nindent 4 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "streamfuse.name" . | quote }}
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      {{- include "streamfuse.serverLabels" . | nindent 6 }}
---
# Its name resolves to every door, for Prometheus to scrape each.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamfuse.name" . }}-doors
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "streamfuse.serverLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
{{- end }}

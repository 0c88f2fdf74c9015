apiVersion: v1
kind: Service
metadata:
  name: {{ include "streamfuse.name" . | quote }}
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  type: {{ .Values.service.type }}
  # A driver has no other to turn to, and one with a full disk still has metrics and stored answers.
  publishNotReadyAddresses: {{ include "streamfuse.clustered" . | empty }}
  selector:
    {{- include "streamfuse.serverLabels" . | nindent 4 }}
  ports:
    - {name: http, port: 8000, targetPort: http}
    - {name: flight, port: 8815, targetPort: flight}

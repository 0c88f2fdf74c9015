{{- if not (include "streamfuse.clustered" .) }}
{{- $name := include "streamfuse.name" . }}
{{- $size := .Values.driver.storage.size }}
{{- $namespace := .Release.Namespace }}

{{- /* The claim is not the chart's to change, and an upgrade must not seem to have enlarged it. */}}
{{- with lookup "v1" "PersistentVolumeClaim" $namespace (printf "data-%s-0" $name) }}
{{- $has := .spec.resources.requests.storage }}
{{- if gt (include "streamfuse.bytes" $size | float64) (include "streamfuse.bytes" $has | float64) }}
{{- $patch := dict "spec" (dict "resources" (dict "requests" (dict "storage" $size))) | toJson }}
{{- fail (printf "The volume has %s. Enlarge it first: kubectl --namespace %s patch pvc %s --patch '%s'" $has $namespace .metadata.name $patch) }}
{{- end }}
{{- end }}

{{- /* Kubernetes refuses any change to a StatefulSet's claim template. */}}
{{- with lookup "apps/v1" "StatefulSet" $namespace $name }}
{{- $size = (first .spec.volumeClaimTemplates).spec.resources.requests.storage }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote $name }}
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  # A stream in a folder has one writer.
  replicas: 1
  # So that an upgrade can replace a pod that never became ready.
  podManagementPolicy: Parallel
  serviceName: {{ quote $name }}
  selector:
    matchLabels:
      {{- include "streamfuse.serverLabels" . | nindent 6 }}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.driver.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ $size }}
  template:
    {{- include "streamfuse.server" . | nindent 4 }}
{{- end }}

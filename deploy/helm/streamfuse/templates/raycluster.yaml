apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: {{ include "streamfuse.name" . }}-ray
  labels:
    {{- include "streamfuse.labels" . | nindent 4 }}
spec:
  rayVersion: {{ quote .Values.rayVersion }}
  authOptions:
    mode: token
    secretName: {{ quote .Values.secretName }}
  # Otherwise an upgrade would leave the nodes on the old image, which the new service would refuse.
  upgradeStrategy:
    type: Recreate
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
    template:
      {{- include "streamfuse.rayPod" (dict "root" . "name" "ray-head" "resources" .Values.head.resources) | nindent 6 }}
  workerGroupSpecs:
    - groupName: scoring
      replicas: {{ .Values.workers.replicas }}
      minReplicas: {{ .Values.workers.replicas }}
      maxReplicas: {{ .Values.workers.replicas }}
      rayStartParams:
        num-cpus: {{ quote .Values.workers.actors }}
      template:
        {{- include "streamfuse.rayPod" (dict "root" . "name" "ray-worker" "resources" .Values.workers.resources "partitions" (include "streamfuse.clustered" .)) | nindent 8 }}

{{/* KubeRay shortens long names, and `streamfuse serve` has to know the head's. */}}
{{- define "streamfuse.name" -}}
{{- if gt (len .Release.Name) 36 }}{{ fail "The release's name may have 36 characters at most." }}{{ end -}}
{{ .Release.Name }}
{{- end }}

{{- define "streamfuse.labels" -}}
app.kubernetes.io/name: streamfuse
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* Not empty if the stream runs as partitions. --reuse-values may leave out the whole of `cluster`. */}}
{{- define "streamfuse.clustered" -}}
{{- with .Values.cluster }}{{ or .secretName .out }}{{ end -}}
{{- end }}

{{/* Of the pods that run `streamfuse serve`. */}}
{{- define "streamfuse.serverLabels" -}}
{{ include "streamfuse.labels" . }}
app.kubernetes.io/component: {{ include "streamfuse.clustered" . | empty | ternary "driver" "door" }}
{{- end }}

{{/* Takes the labels of the pods to spread. A cluster of one node can still run them. */}}
{{- define "streamfuse.spread" -}}
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels:
        {{- . | nindent 8 }}
{{- end }}

{{/* Partitions open the files that the front door's options name, so their pods mount these too. */}}
{{- define "streamfuse.secretMounts" -}}
- {name: secrets, mountPath: /secrets, readOnly: true}
{{- if .Values.tlsSecretName }}
- {name: tls, mountPath: /tls, readOnly: true}
{{- end }}
{{- end }}

{{- define "streamfuse.secretVolumes" -}}
- {name: secrets, secret: {secretName: {{ quote .Values.secretName }}}}
{{- with .Values.tlsSecretName }}
- {name: tls, secret: {secretName: {{ quote . }}}}
{{- end }}
{{- end }}

{{- define "streamfuse.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The last entries of a node's env. */}}
{{- define "streamfuse.env" -}}
- {name: PYTHONPATH, value: /plugins}
{{- with .Values.extraEnv }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* What every pod shares. It ends with the list of volumes, so that a pod can add its own. */}}
{{- define "streamfuse.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
nodeSelector: {{ toJson .Values.nodeSelector }}
tolerations: {{ toJson .Values.tolerations }}
{{- if .Values.plugins.packages }}
initContainers:
  - name: install-plugins
    {{- include "streamfuse.container" . | nindent 4 }}
    args: {{ concat (list "pip" "install" "--no-deps" "--upgrade" "--target=/plugins") .Values.plugins.packages | toJson }}
    env:
      {{- include "streamfuse.env" . | nindent 6 }}
    volumeMounts: [{name: plugins, mountPath: /plugins}]
{{- end }}
volumes:
  - {name: plugins, emptyDir: {}}
{{- end }}

{{/* A pod of the RayCluster. Takes the root, a container name, resources, and whether it runs partitions. */}}
{{- define "streamfuse.rayPod" -}}
{{- $labels := printf "%s\napp.kubernetes.io/component: %s" (include "streamfuse.labels" .root) .name -}}
{{- if .partitions }}
metadata:
  labels:
    {{- $labels | nindent 4 }}
{{- end }}
spec:
  # KubeRay replaces the image's entry point, and its init with it. This way the pod's own init reaps.
  shareProcessNamespace: true
  {{- if .partitions }}
  {{- include "streamfuse.spread" $labels | nindent 2 }}
  {{- end }}
  containers:
    - name: {{ .name }}
      {{- include "streamfuse.container" .root | nindent 6 }}
      resources: {{ toJson .resources }}
      env:
        {{- if and (eq .name "ray-head") (not (include "streamfuse.clustered" .root)) }}
        # A driver waits for Ray to give up on a frozen node. Front doors notice one themselves.
        - {name: RAY_health_check_initial_delay_ms, value: "0"}
        - {name: RAY_health_check_period_ms, value: "500"}
        - {name: RAY_health_check_timeout_ms, value: "2000"}
        - {name: RAY_health_check_failure_threshold, value: "3"}
        {{- end }}
        {{- include "streamfuse.env" .root | nindent 8 }}
      {{- if .partitions }}
      envFrom: [{secretRef: {name: {{ quote .root.Values.cluster.secretName }}}}]
      {{- end }}
      volumeMounts:
        - {name: plugins, mountPath: /plugins}
        {{- if .partitions }}
        {{- include "streamfuse.secretMounts" .root | nindent 8 }}
        {{- end }}
  {{- include "streamfuse.pod" .root | nindent 2 }}
    {{- if .partitions }}
    {{- include "streamfuse.secretVolumes" .root | nindent 4 }}
    {{- end }}
{{- end }}

{{/* A quantity such as 20Gi or 1.5T, in bytes. */}}
{{- define "streamfuse.bytes" -}}
{{- $units := dict "" 1 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "P" 1e15 "Ki" 0x1p10 "Mi" 0x1p20 "Gi" 0x1p30 "Ti" 0x1p40 "Pi" 0x1p50 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{ mulf (toString . | trimSuffix $unit) (get $units $unit) }}
{{- end }}

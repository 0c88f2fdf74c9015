{{/* The pod that runs `streamfuse serve`: the one driver, or a front door. */}}
{{- define "streamfuse.server" -}}
{{- $name := include "streamfuse.name" . -}}
{{- $door := include "streamfuse.clustered" . | empty | not -}}
{{- $matchers := join "," .Values.matchers | required "Name the matchers, as in --set matchers={face,finger}." -}}
{{- $scheme := .Values.tlsSecretName | empty | ternary "HTTP" "HTTPS" -}}
metadata:
  labels:
    {{- include "streamfuse.serverLabels" . | nindent 4 }}
  annotations:
    checksum/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum }}
spec:
  # A minute to drain, after a door's wait below.
  terminationGracePeriodSeconds: 65
  {{- if $door }}
  {{- include "streamfuse.spread" (include "streamfuse.serverLabels" .) | nindent 2 }}
  {{- end }}
  containers:
    - name: streamfuse
      {{- include "streamfuse.container" . | nindent 6 }}
      args:
        - serve-on-ray
        - {{ $name }}-ray-head-svc:6379
        - {{ print "--name=" (.Values.name | default (print $name "." .Release.Namespace)) | toJson }}
        - {{ print "--matchers=" $matchers | toJson }}
        {{- if $door }}
        - {{ print "--out=" .Values.cluster.out | toJson }}
        - --partitions={{ .Values.cluster.partitions }}
        {{- else }}
        - --out=/data/stream
        - --workers={{ mul .Values.workers.replicas .Values.workers.actors }}
        {{- end }}
        - --http=0.0.0.0:8000
        - --flight=0.0.0.0:8815
        - --token-file=/secrets/token
        - --config=/settings/streamfuse.toml
        {{- range keys .Values.plugins.files | sortAlpha }}
        - --plugin=/settings/{{ . }}
        {{- end }}
        {{- if .Values.tlsSecretName }}
        - --tls-cert=/tls/tls.crt
        - --tls-key=/tls/tls.key
        {{- end }}
        {{- range .Values.extraArgs }}
        - {{ toJson . }}
        {{- end }}
      env:
        - {name: RAY_AUTH_TOKEN_PATH, value: /secrets/auth_token}
        {{- if $door }}
        # By its key too, so that a Secret without it stops the pod.
        - name: STREAMFUSE_STORE
          valueFrom: {secretKeyRef: {name: {{ quote .Values.cluster.secretName }}, key: STREAMFUSE_STORE}}
        {{- end }}
        {{- include "streamfuse.env" . | nindent 8 }}
      {{- if $door }}
      envFrom: [{secretRef: {name: {{ quote .Values.cluster.secretName }}}}]
      # Time for the Service to stop sending new connections here.
      lifecycle:
        preStop:
          exec: {command: [sleep, "5"]}
      {{- end }}
      ports:
        - {name: http, containerPort: 8000}
        - {name: flight, containerPort: 8815}
      # The first start waits for the Ray cluster's pods.
      startupProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        failureThreshold: 120
      livenessProbe:
        httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
        timeoutSeconds: 5
        failureThreshold: 6
      # /readyz fails on every door while one partition is away, which would cut clients off from the rest.
      readinessProbe:
        httpGet: {path: {{ ternary "/healthz" "/readyz" $door }}, port: http, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
      resources: {{ toJson (ternary (.Values.cluster).doorResources .Values.driver.resources $door) }}
      volumeMounts:
        {{- if not $door }}
        - {name: data, mountPath: /data}
        {{- end }}
        - {name: plugins, mountPath: /plugins}
        - {name: shared-memory, mountPath: /dev/shm}
        - {name: settings, mountPath: /settings, readOnly: true}
        {{- include "streamfuse.secretMounts" . | nindent 8 }}
  {{- include "streamfuse.pod" . | nindent 2 }}
    - {name: shared-memory, emptyDir: {medium: Memory}}
    - {name: settings, configMap: {name: {{ $name }}-settings}}
    {{- include "streamfuse.secretVolumes" . | nindent 4 }}
{{- end }}

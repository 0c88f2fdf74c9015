# docs/operations.md says what to do about each alert. rules_test.yml holds their tests.
# Every front door reports the whole stream, so each rule drops the labels that tell doors apart. Give every
# target a stream label, or two streams would be taken for one.
groups:
  - name: streamfuse
    rules:
      - alert: StreamfuseDown
        expr: max without (instance, pod) (up{job="streamfuse"}) == 0 or absent(up{job="streamfuse"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: streamfuse cannot be scraped, so its own alerts cannot be relied on.

      - alert: StreamfuseDoorDown
        expr: min without (instance, pod) (up{job="streamfuse"}) < max without (instance, pod) (up{job="streamfuse"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A front door cannot be scraped. Another still serves the stream.

      - alert: StreamfuseQuiet
        expr: >-
          max without (instance, pod) (increase(streamfuse_probes_total[10m])) == 0
          and max without (instance, pod) (streamfuse_probes_total offset 10m)
        labels: {severity: warning}
        annotations:
          summary: No probe has been answered for 10 minutes.

      - alert: StreamfuseStalled
        expr: >-
          max without (instance, pod) (min_over_time(streamfuse_pending_probes[2m])) > 0
          and max without (instance, pod) (increase(streamfuse_probes_total[2m])) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Probes are waiting and none is being answered.

      - alert: StreamfuseNotReady
        expr: max without (instance, pod) (streamfuse_ready) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: New probes are refused, because the disk is full, or a partition or its database is away.

      # The wait lets the alertmanager notifier's fuller version arrive first and inhibit this one.
      - alert: StreamfuseAlertOpen
        expr: max without (instance, pod) (streamfuse_alert_firing) == 1
        for: 30s
        annotations:
          summary: "{{ $labels.rule }} is firing{{ with $labels.matcher }} for {{ . }}{{ end }}{{ with $labels.segment }} in {{ . }}{{ end }}. The dashboard has the cause."

      - alert: StreamfuseMatcherMissing
        expr: >-
          max without (instance, pod) (
            sum without (status) (rate(streamfuse_matcher_probes_total{status=~"failed|late"}[5m]))
            / sum without (status) (rate(streamfuse_matcher_probes_total[5m]))
          ) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.matcher }} fails or is late on {{ $value | humanizePercentage }} of probes."

      - alert: StreamfuseRefusing
        expr: max without (instance, pod) (rate(streamfuse_requests_refused_total{code=~"400|409|413|422|429|5.."}[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Requests keep being refused with status {{ $labels.code }}."

      # Keep this above --deadline, which is how long a probe waits for a late matcher.
      - alert: StreamfuseSlow
        expr: max without (instance, pod) (histogram_quantile(0.99, rate(streamfuse_request_duration_seconds_bucket[5m]))) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of answers take over 5 seconds.

      - alert: StreamfuseDiskFilling
        expr: max without (instance, pod) (predict_linear(streamfuse_disk_free_bytes[6h], 24 * 3600)) < 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: At this rate the output directory's disk is full within a day.

      - alert: StreamfuseSourceDown
        expr: max without (instance, pod) (streamfuse_source_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The source {{ $labels.source }} cannot be read. Every source waits for it."

      - alert: StreamfuseSinkFailing
        expr: max without (instance, pod) (increase(streamfuse_sink_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The sink {{ $labels.sink }} cannot deliver. What it has yet to get is kept."

      - alert: StreamfuseNotifierFailing
        expr: max without (instance, pod) (increase(streamfuse_notifier_failures_total[2m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The notifier {{ $labels.notifier }} cannot deliver. Its alerts are kept."

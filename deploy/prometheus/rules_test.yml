# promtool test rules rules_test.yml
# Each series has one value a minute.
rule_files: [rules.yml]
evaluation_interval: 1m

tests:
  - name: a short restart is let pass, and a long outage is not
    interval: 1m
    input_series:
      - series: 'up{job="streamfuse"}'
        values: 1 0 1 1 0x5
    alert_rule_test:
      - {alertname: StreamfuseDown, eval_time: 2m, exp_alerts: []}
      - alertname: StreamfuseDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamfuse}
            exp_annotations:
              summary: streamfuse cannot be scraped, so its own alerts cannot be relied on.

  - name: a target that has vanished is down
    interval: 1m
    input_series:
      - series: 'up{job="other"}'
        values: 1x5
    alert_rule_test:
      - alertname: StreamfuseDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamfuse}
            exp_annotations:
              summary: streamfuse cannot be scraped, so its own alerts cannot be relied on.

  - name: traffic stops
    interval: 1m
    input_series:
      - series: 'streamfuse_probes_total'
        values: 0+100x10 1000x15 1100
    alert_rule_test:
      - {alertname: StreamfuseQuiet, eval_time: 15m, exp_alerts: []}
      - alertname: StreamfuseQuiet
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No probe has been answered for 10 minutes.
      - {alertname: StreamfuseQuiet, eval_time: 27m, exp_alerts: []}

  - name: a new stream has ten minutes to get traffic
    interval: 1m
    input_series:
      - series: 'streamfuse_probes_total'
        values: 0x15
    alert_rule_test:
      - {alertname: StreamfuseQuiet, eval_time: 5m, exp_alerts: []}
      - alertname: StreamfuseQuiet
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No probe has been answered for 10 minutes.

  - name: only waiting probes make a stall
    interval: 1m
    input_series:
      - series: 'streamfuse_probes_total'
        values: 0+100x5 500x15
      - series: 'streamfuse_pending_probes'
        values: 9x5 0x5 9x9
    alert_rule_test:
      - {alertname: StreamfuseStalled, eval_time: 5m, exp_alerts: []}
      - {alertname: StreamfuseStalled, eval_time: 11m, exp_alerts: []}
      - alertname: StreamfuseStalled
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: Probes are waiting and none is being answered.

  - name: the disk is full
    interval: 1m
    input_series:
      - series: 'streamfuse_ready'
        values: 1 1 0x5
    alert_rule_test:
      - {alertname: StreamfuseNotReady, eval_time: 2m, exp_alerts: []}
      - alertname: StreamfuseNotReady
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: New probes are refused, because the disk is full, or a partition or its database is away.

  - name: the stream's own alerts pass through, and resolve
    interval: 1m
    input_series:
      - series: 'streamfuse_alert_firing{rule="score_drift", matcher="face", severity="warning"}'
        values: 1x3 stale
      - series: 'streamfuse_alert_firing{rule="system_error", severity="critical"}'
        values: 1x3 stale
    alert_rule_test:
      - alertname: StreamfuseAlertOpen
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: warning, rule: score_drift, matcher: face}
            exp_annotations:
              summary: score_drift is firing for face. The dashboard has the cause.
          - exp_labels: {severity: critical, rule: system_error}
            exp_annotations:
              summary: system_error is firing. The dashboard has the cause.
      - {alertname: StreamfuseAlertOpen, eval_time: 5m, exp_alerts: []}

  - name: a matcher often misses, and an empty list is no miss
    interval: 1m
    input_series:
      - series: 'streamfuse_matcher_probes_total{matcher="face", status="answered"}'
        values: 0+80x20
      - series: 'streamfuse_matcher_probes_total{matcher="face", status="failed"}'
        values: 0+8x20
      - series: 'streamfuse_matcher_probes_total{matcher="face", status="late"}'
        values: 0+12x20
      - series: 'streamfuse_matcher_probes_total{matcher="iris", status="empty"}'
        values: 0+95x20
      - series: 'streamfuse_matcher_probes_total{matcher="iris", status="failed"}'
        values: 0+5x20
    alert_rule_test:
      - {alertname: StreamfuseMatcherMissing, eval_time: 5m, exp_alerts: []}
      - alertname: StreamfuseMatcherMissing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, matcher: face}
            exp_annotations:
              summary: face fails or is late on 20% of probes.

  - name: lasting refusals count, but not one burst or a browser signing in
    interval: 1m
    input_series:
      - series: 'streamfuse_requests_refused_total{code="429"}'
        values: 0+5x10
      - series: 'streamfuse_requests_refused_total{code="400"}'
        values: 0 50x9
      - series: 'streamfuse_requests_refused_total{code="401"}'
        values: 0+5x10
    alert_rule_test:
      - {alertname: StreamfuseRefusing, eval_time: 4m, exp_alerts: []}
      - alertname: StreamfuseRefusing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, code: "429"}
            exp_annotations:
              summary: Requests keep being refused with status 429.

  - name: answers become slow
    interval: 1m
    input_series:
      - series: 'streamfuse_request_duration_seconds_bucket{le="5.0"}'
        values: 0+100x15 1595+95x20
      - series: 'streamfuse_request_duration_seconds_bucket{le="10.0"}'
        values: 0+100x36
      - series: 'streamfuse_request_duration_seconds_bucket{le="+Inf"}'
        values: 0+100x36
    alert_rule_test:
      - {alertname: StreamfuseSlow, eval_time: 15m, exp_alerts: []}
      - alertname: StreamfuseSlow
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: More than 1% of answers take over 5 seconds.

  - name: one disk lasts hours and the other weeks
    interval: 1m
    input_series:
      - series: 'streamfuse_disk_free_bytes{stream="a"}'
        values: 600-1x90
      - series: 'streamfuse_disk_free_bytes{stream="b"}'
        values: 60000-1x90
    alert_rule_test:
      - {alertname: StreamfuseDiskFilling, eval_time: 30m, exp_alerts: []}
      - alertname: StreamfuseDiskFilling
        eval_time: 80m
        exp_alerts:
          - exp_labels: {severity: warning, stream: a}
            exp_annotations:
              summary: At this rate the output directory's disk is full within a day.

  - name: a broker is down for a while
    interval: 1m
    input_series:
      - series: 'streamfuse_source_up{source="nats:probes"}'
        values: 0x10 1x5
      - series: 'streamfuse_sink_failures_total{sink="nats:results"}'
        values: 0+2x10 20x5
    alert_rule_test:
      - {alertname: StreamfuseSourceDown, eval_time: 3m, exp_alerts: []}
      - alertname: StreamfuseSourceDown
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, source: "nats:probes"}
            exp_annotations:
              summary: The source nats:probes cannot be read. Every source waits for it.
      - alertname: StreamfuseSinkFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, sink: "nats:results"}
            exp_annotations:
              summary: The sink nats:results cannot deliver. What it has yet to get is kept.
      - {alertname: StreamfuseSourceDown, eval_time: 14m, exp_alerts: []}
      - {alertname: StreamfuseSinkFailing, eval_time: 14m, exp_alerts: []}

  - name: a receiver is down for a while
    interval: 1m
    input_series:
      - series: 'streamfuse_notifier_failures_total{notifier="webhook"}'
        values: 0+2x10 20x5
    alert_rule_test:
      - {alertname: StreamfuseNotifierFailing, eval_time: 3m, exp_alerts: []}
      - alertname: StreamfuseNotifierFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, notifier: webhook}
            exp_annotations:
              summary: The notifier webhook cannot deliver. Its alerts are kept.
      - {alertname: StreamfuseNotifierFailing, eval_time: 14m, exp_alerts: []}

  - name: one stream has lost a door, and another has lost both
    interval: 1m
    input_series:
      - {series: 'up{job="streamfuse", stream="a", instance="1"}', values: 1x15}
      - {series: 'up{job="streamfuse", stream="a", instance="2"}', values: 0x15}
      - {series: 'up{job="streamfuse", stream="b", instance="3"}', values: 0x15}
      - {series: 'up{job="streamfuse", stream="b", instance="4"}', values: 0x15}
    alert_rule_test:
      - {alertname: StreamfuseDoorDown, eval_time: 5m, exp_alerts: []}
      - alertname: StreamfuseDoorDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: streamfuse, stream: a}
            exp_annotations:
              summary: A front door cannot be scraped. Another still serves the stream.
      - alertname: StreamfuseDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: streamfuse, stream: b}
            exp_annotations:
              summary: streamfuse cannot be scraped, so its own alerts cannot be relied on.

  - name: a door that is stopping pages nobody, and a fault outlasts the door that first reported it
    interval: 1m
    input_series:
      - {series: 'streamfuse_ready{stream="a", instance="1"}', values: 1x5}
      - {series: 'streamfuse_ready{stream="a", instance="2"}', values: 0x5}
      - {series: 'streamfuse_ready{stream="b", instance="3"}', values: 0x2 stale}
      - {series: 'streamfuse_ready{stream="b", instance="4"}', values: _x3 0x2}
    alert_rule_test:
      - alertname: StreamfuseNotReady
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, stream: b}
            exp_annotations:
              summary: New probes are refused, because the disk is full, or a partition or its database is away.

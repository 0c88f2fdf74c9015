route:
  receiver: tickets
  group_by: [stream, alertname]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 4h
  routes:
    - matchers: [severity="critical"]
      receiver: pager

# These receivers tell nobody until you fill them in, with pagerduty_configs, email_configs and the like.
receivers:
  - name: pager
  - name: tickets

inhibit_rules:
  # An alert may come twice: from streamfuse's notifier, and through Prometheus. The first says more.
  - source_matchers: [alertname=~"Streamfuse.+", alertname!="StreamfuseAlertOpen", rule=~".+"]
    target_matchers: [alertname="StreamfuseAlertOpen"]
    equal: [stream, rule, matcher, segment, key]

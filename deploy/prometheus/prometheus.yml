global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules look for this job name.
  - job_name: streamfuse
    authorization:
      credentials_file: /run/secrets/streamfuse_token
    # streamfuse_alert_firing has a stream label of its own.
    honor_labels: true
    # An entry for each stream, with all its front doors and its --name. Compose writes this file.
    #   - targets: ["streamfuse:8000", "streamfuse-2:8000"]
    #     labels: {stream: gate}
    file_sd_configs:
      - files: [/targets.yml]

# Scrapes one stream. For more, add an entry to static_configs for each.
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
    static_configs:
      - targets: ["streamfuse:8000"]

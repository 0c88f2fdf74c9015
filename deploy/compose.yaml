# One stream as partitions behind two front doors, with all that it needs. See docs/deployment.md.
# Set STREAM, MATCHERS, STREAMFUSE_TOKEN, RAY_AUTH_TOKEN and STORE_PASSWORD, then:
#   docker compose --file deploy/compose.yaml up --build
name: streamfuse

x-image: &image
  image: streamfuse:2.0.0
  pull_policy: never

x-ray-token: &ray-token
  RAY_AUTH_TOKEN: ${RAY_AUTH_TOKEN:?Set RAY_AUTH_TOKEN to a long random string}

x-s3-login: &s3-login
  AWS_ACCESS_KEY_ID: streamfuse
  AWS_SECRET_ACCESS_KEY: &password ${STORE_PASSWORD:?Set STORE_PASSWORD to a long random string of letters and digits}

x-node: &node
  <<: *image
  restart: unless-stopped
  shm_size: 1gb # Ray's object store lives in shared memory

x-door: &door
  <<: *node
  command:
    - serve-on-ray
    - ray-head:6379
    - --name=${STREAM:?Set STREAM to the stream's name in alerts, such as gate}
    - --matchers=${MATCHERS:?Set MATCHERS to the matchers' names, such as face,finger}
    - --partitions=${PARTITIONS:-4}
    - --out=s3://streamfuse/stream?allow_bucket_creation=true
    - --http=0.0.0.0:8000
    - --flight=0.0.0.0:8815
    - --token-file=/run/secrets/streamfuse_token
    - --source=nats:url=nats://nats:4222,token_file=/run/secrets/streamfuse_token,subject=probes,subjects=${PARTITIONS:-4}
    - --sink=nats:url=nats://nats:4222,token_file=/run/secrets/streamfuse_token,subject=results
    - --notify=alertmanager:url=http://alertmanager:9093
  environment:
    <<: *ray-token
    STREAMFUSE_STORE: postgresql://streamfuse:${STORE_PASSWORD}@postgres:5432/streamfuse
  secrets: [streamfuse_token]
  stop_grace_period: 60s
  healthcheck:
    test: [CMD, wget, --quiet, --output-document=-, "http://127.0.0.1:8000/readyz"]
    interval: 10s
    start_period: 180s
  # Compose stops services in the reverse order, so the last door can still drain the partitions.
  depends_on:
    ray-worker: {condition: service_started}
    postgres: {condition: service_healthy}
    s3: {condition: service_healthy}
    nats-streams: {condition: service_completed_successfully}

services:
  streamfuse:
    <<: *door
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8815:8815"]

  streamfuse-2:
    <<: *door
    ports: ["127.0.0.1:8001:8000", "127.0.0.1:8816:8815"]

  ray-head:
    <<: *node
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    command: [ray, start, --block, --head, --port=6379, --num-cpus=0, --include-dashboard=false]
    environment: *ray-token
    healthcheck:
      test: [CMD, ray, health-check, "--address=ray-head:6379"]
      interval: 10s
      start_period: 60s

  # The partitions run here, so these need the object store's login and the files that the doors name.
  ray-worker:
    <<: *node
    command: [ray, start, --block, "--address=ray-head:6379", --num-cpus=1]
    environment:
      <<: [*ray-token, *s3-login]
      AWS_ENDPOINT_URL: http://s3:8333
      AWS_REGION: us-east-1
    secrets: [streamfuse_token]
    deploy:
      replicas: ${WORKERS:-2}
    depends_on:
      ray-head: {condition: service_healthy}

  postgres:
    image: postgres:15.18
    restart: unless-stopped
    environment:
      POSTGRES_USER: streamfuse
      POSTGRES_PASSWORD: *password
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=streamfuse]
      interval: 5s
      start_period: 60s

  # SeaweedFS. Only its S3 port asks for a login, so the rest stays on loopback.
  s3:
    image: chrislusf/seaweedfs:4.18
    restart: unless-stopped
    entrypoint: [weed]
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=0 # as many as the disk holds
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port.iceberg=0
    environment: *s3-login
    volumes: ["s3:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck:
      test: [CMD, wget, -q, -O, "-", "http://127.0.0.1:8333/healthz"]
      interval: 5s
      start_period: 60s

  nats:
    image: nats:2.9.25
    restart: unless-stopped
    command: [--config=/nats.conf]
    configs: [nats.conf]
    volumes: ["nats:/data"]
    ports: ["127.0.0.1:4222:4222"]

  nats-streams:
    <<: *image
    command: [python, /nats/add_streams.py, "nats://nats:4222", /run/secrets/streamfuse_token]
    secrets: [streamfuse_token]
    volumes: ["./nats:/nats:ro"]
    depends_on: [nats]

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    secrets: [streamfuse_token]
    configs: [targets.yml]
    volumes: ["./prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]
    ports: ["127.0.0.1:9090:9090"]

  alertmanager:
    image: prom/alertmanager:v0.28.1
    restart: unless-stopped
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --cluster.listen-address= # one instance has nobody to gossip with
    volumes: ["./alertmanager:/etc/alertmanager:ro", "alertmanager:/alertmanager"]
    ports: ["127.0.0.1:9093:9093"]

# Each is mounted at the root, under its name.
configs:
  nats.conf:
    content: |
      jetstream {store_dir: /data}
      authorization {token: "${STREAMFUSE_TOKEN:?Set STREAMFUSE_TOKEN to a long random string of letters and digits}"}
  targets.yml:
    content: |
      - targets: ["streamfuse:8000", "streamfuse-2:8000"]
        labels: {stream: "${STREAM}"}

secrets:
  streamfuse_token:
    environment: STREAMFUSE_TOKEN

volumes:
  postgres:
  s3:
  nats:
  prometheus:
  alertmanager:

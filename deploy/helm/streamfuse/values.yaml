# Required: the names of the stream's matchers.
matchers: []

# The stream's name in alerts. Default: RELEASE.NAMESPACE.
name: ""

# An existing Secret with two keys. `token` is the bearer token of the service, and
# `auth_token` that of the Ray cluster. Any other key is a file in /secrets, for extraArgs to name.
secretName: streamfuse

# An existing Secret of type kubernetes.io/tls, to serve HTTP and Flight over TLS.
tlsSecretName: ""

image:
  repository: streamfuse
  tag: "" # the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

# The text of a streamfuse settings file, in TOML.
config: ""

# More options for `streamfuse serve`.
extraArgs: []

# More environment variables for every node, such as STREAMFUSE_ACTOR_DEADLINE or PIP_INDEX_URL.
extraEnv: []

plugins:
  # Installed on every node as it starts, without their dependencies: list those too. Pin each version.
  packages: []
  # File name -> Python source. The service sends these to the actors.
  files: {}

# With secretName and out, the stream runs as partitions behind front doors. Without them, it has one driver.
cluster:
  # An existing Secret of environment variables: STREAMFUSE_STORE, a postgresql:// URL, and the object
  # store's, such as AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_REGION.
  secretName: ""
  # Where results go, such as s3://bucket/stream. Each stream needs its own.
  out: ""
  # It cannot change once the stream exists.
  partitions: 4
  doors: 2
  doorResources:
    requests: {cpu: "1", memory: 2Gi}
    limits: {memory: 2Gi}

# Unused with a cluster.
driver:
  storage:
    size: 20Gi
    className: ""
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}

head:
  resources:
    requests: {cpu: 500m, memory: 2Gi}
    limits: {memory: 2Gi}

workers:
  replicas: 2
  # Scoring actors on each pod or, with a cluster, the partitions that it is meant for. Request as many CPUs.
  actors: 2
  resources:
    requests: {cpu: "2", memory: 4Gi}
    limits: {memory: 4Gi}

service:
  type: ClusterIP

nodeSelector: {}
tolerations: []

# The version of Ray in the image.
rayVersion: 2.61.0

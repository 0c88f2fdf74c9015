apiVersion: v2
name: streamfuse
description: One streamfuse stream on a KubeRay cluster, with one driver or with partitions behind front doors.
type: application
version: 1.0.0
appVersion: 1.0.0

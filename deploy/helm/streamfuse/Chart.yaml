apiVersion: v2
name: streamfuse
description: One streamfuse stream on a KubeRay cluster, with one driver or with partitions behind front doors.
type: application
version: 2.0.0
appVersion: 2.0.0

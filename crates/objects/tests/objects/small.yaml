Warning: old
apiVersion: v1
items:
- apiVersion: v1
  kind: Node
  metadata:
    name: &node a
    labels: &labels {app: web, v: 1.30}
    annotations: {remuda.dev/state: '{"actor":"drain","stage":"draining","since":5}'}
  spec: {taints: [{key: a, effect: NoSchedule}]}
  status:
    allocatable: {cpu: 500m, memory: 1.5Gi}
- &pod
  kind: Pod
  metadata: {name: p, creationTimestamp: "2026-01-31T09:30:00Z", labels: {<<: *labels, x: y}}
  spec:
    nodeName: *node
    containers:
    - {name: c, args: [hunter2], resources: {requests: {cpu: 1}}, ports: [{hostPort: 80}]}
- {<<: *pod, metadata: {name: q}}
- {kind: PodDisruptionBudget, metadata: {name: b}, spec: {minAvailable: 50%, selector: {matchLabels: *labels}}}
- kind: ConfigMap
  metadata: {name: remuda-shop}
  data:
    record.json: |
      {"version": 1, "fleet": "shop", "pools": {"a": {"proven": []}}}
kind: List

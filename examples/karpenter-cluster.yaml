# A NodePool with three nodes, of which two have drifted.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  disruption:
    budgets: [{nodes: "0", reasons: [Drifted]}, {nodes: 10%}]
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-1, labels: {karpenter.sh/nodepool: general}}
status:
  nodeName: node-1
  providerID: aws:///eu-west-1a/i-00000000000000001
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels:
    kubernetes.io/hostname: node-1
    kubernetes.io/os: linux
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    node.kubernetes.io/instance-type: m6i.xlarge
    topology.kubernetes.io/zone: eu-west-1a
spec: {providerID: "aws:///eu-west-1a/i-00000000000000001"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]
  nodeInfo: {kubeletVersion: v1.34.1}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-2, labels: {karpenter.sh/nodepool: general}}
status:
  nodeName: node-2
  providerID: aws:///eu-west-1a/i-00000000000000002
  conditions: [{type: Drifted, status: "True", reason: AMIDrift}]
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels:
    kubernetes.io/hostname: node-2
    kubernetes.io/os: linux
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    node.kubernetes.io/instance-type: m6i.xlarge
    topology.kubernetes.io/zone: eu-west-1a
spec: {providerID: "aws:///eu-west-1a/i-00000000000000002"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]
  nodeInfo: {kubeletVersion: v1.34.1}
---
apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata: {name: general-3, labels: {karpenter.sh/nodepool: general}}
status:
  nodeName: node-3
  providerID: aws:///eu-west-1a/i-00000000000000003
---
apiVersion: v1
kind: Node
metadata:
  name: node-3
  labels:
    kubernetes.io/hostname: node-3
    kubernetes.io/os: linux
    karpenter.sh/capacity-type: on-demand
    karpenter.sh/nodepool: general
    node.kubernetes.io/instance-type: m6i.xlarge
    topology.kubernetes.io/zone: eu-west-1a
spec: {providerID: "aws:///eu-west-1a/i-00000000000000003"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]
  nodeInfo: {kubeletVersion: v1.34.1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop, uid: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]
status: {replicas: 3, readyReplicas: 3, availableReplicas: 3, updatedReplicas: 3}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web-6c9f
  namespace: shop
  uid: web-6c9f
  ownerReferences: [{apiVersion: apps/v1, kind: Deployment, name: web, uid: web, controller: true}]
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]
status: {replicas: 3, readyReplicas: 3, availableReplicas: 3}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web, namespace: shop}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
status: {currentHealthy: 3, desiredHealthy: 2, disruptionsAllowed: 1, expectedPods: 3}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-6c9f-a
  namespace: shop
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6c9f, uid: web-6c9f, controller: true}]
spec:
  nodeName: node-1
  containers: [{name: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-6c9f-b
  namespace: shop
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6c9f, uid: web-6c9f, controller: true}]
spec:
  nodeName: node-2
  containers: [{name: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-6c9f-c
  namespace: shop
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: web-6c9f, uid: web-6c9f, controller: true}]
spec:
  nodeName: node-3
  containers: [{name: web, resources: {requests: {cpu: "1", memory: 1Gi}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]}

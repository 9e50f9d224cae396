# A cluster that manages itself. Its MachineDeployment has a new template, and its three Machines the old one.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: shop, namespace: default}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata: {name: web, namespace: default}
spec:
  clusterName: shop
  replicas: 3
  rollout: {strategy: {type: OnDelete}}
  template:
    spec:
      clusterName: shop
      version: v1.34.1
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: web}}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachineTemplate, name: web-v2}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata: {name: web-7d4b, namespace: default, labels: {cluster.x-k8s.io/deployment-name: web}}
spec:
  clusterName: shop
  replicas: 3
  template:
    spec:
      clusterName: shop
      version: v1.34.1
      bootstrap: {configRef: {apiGroup: bootstrap.cluster.x-k8s.io, kind: KubeadmConfigTemplate, name: web}}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: VSphereMachineTemplate, name: web-v1}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: web-7d4b-1
  namespace: default
  labels:
    cluster.x-k8s.io/cluster-name: shop
    cluster.x-k8s.io/deployment-name: web
    cluster.x-k8s.io/set-name: web-7d4b
spec: {clusterName: shop, providerID: "vsphere://42000000-0000-0000-0000-000000000001"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-1
  labels:
    kubernetes.io/hostname: node-1
    kubernetes.io/os: linux
    tier: web
  annotations: {cluster.x-k8s.io/owner-kind: MachineSet, cluster.x-k8s.io/owner-name: web-7d4b}
spec: {providerID: "vsphere://42000000-0000-0000-0000-000000000001"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]
  nodeInfo: {kubeletVersion: v1.34.1}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: web-7d4b-2
  namespace: default
  labels:
    cluster.x-k8s.io/cluster-name: shop
    cluster.x-k8s.io/deployment-name: web
    cluster.x-k8s.io/set-name: web-7d4b
spec: {clusterName: shop, providerID: "vsphere://42000000-0000-0000-0000-000000000002"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-2
  labels:
    kubernetes.io/hostname: node-2
    kubernetes.io/os: linux
    tier: web
  annotations: {cluster.x-k8s.io/owner-kind: MachineSet, cluster.x-k8s.io/owner-name: web-7d4b}
spec: {providerID: "vsphere://42000000-0000-0000-0000-000000000002"}
status:
  allocatable: {cpu: "4", memory: 16Gi, pods: "110"}
  conditions: [{type: Ready, status: "True", lastTransitionTime: "2026-12-14T09:00:00Z"}]
  nodeInfo: {kubeletVersion: v1.34.1}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: web-7d4b-3
  namespace: default
  labels:
    cluster.x-k8s.io/cluster-name: shop
    cluster.x-k8s.io/deployment-name: web
    cluster.x-k8s.io/set-name: web-7d4b
spec: {clusterName: shop, providerID: "vsphere://42000000-0000-0000-0000-000000000003"}
---
apiVersion: v1
kind: Node
metadata:
  name: node-3
  labels:
    kubernetes.io/hostname: node-3
    kubernetes.io/os: linux
    tier: web
  annotations: {cluster.x-k8s.io/owner-kind: MachineSet, cluster.x-k8s.io/owner-name: web-7d4b}
spec: {providerID: "vsphere://42000000-0000-0000-0000-000000000003"}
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

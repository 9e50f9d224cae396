# What a migration reads of the management cluster, for the nodes of storefront-cluster.json. Only the fields that it
# needs are here.
apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata: {name: storefront, namespace: cluster-storefront}
spec:
  infra_provider: aws
  control_plane: {managed: true, aws: {mp_role_name: storefront-nodes}}
  worker_nodes:
    - {name: workers, quantity: 6, size: m5.xlarge, node_image: ami-0123456789abcdef0}
status: {ready: true}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Cluster
metadata: {name: storefront, namespace: cluster-storefront}
spec:
  controlPlaneRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: AWSManagedControlPlane, name: storefront}
status: {controlPlaneReady: true}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: capa-controller-manager, namespace: capa-system}
spec:
  template:
    spec:
      containers: [{name: manager, image: "example.com/capa:v2.9.2", args: ["--feature-gates=MachinePool=false"]}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: keoscluster-controller-manager, namespace: kube-system}
spec:
  template:
    spec:
      containers: [{name: manager, image: "example.com/cluster-operator:0.7.0"}]
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {name: workers, namespace: cluster-storefront}
spec: {template: {spec: {instanceType: m5.xlarge}}}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineDeployment
metadata: {name: workers-md-0, namespace: cluster-storefront}
spec:
  clusterName: storefront
  replicas: 6
  template:
    spec:
      infrastructureRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: workers}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-a1, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1a/i-0612dd272d1371c17"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-a2, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1a/i-0bfe228f219e9cb0e"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-b1, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1b/i-0439536b3216fdaee"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-b2, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1b/i-06947ccf25ec84d8d"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-c1, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1c/i-0729fae923d5a4fd1"}
---
apiVersion: cluster.x-k8s.io/v1beta1
kind: Machine
metadata: {name: workers-c2, namespace: cluster-storefront, labels: {cluster.x-k8s.io/deployment-name: workers-md-0}}
spec: {clusterName: storefront, providerID: "aws:///eu-west-1c/i-04254770f58904dba"}

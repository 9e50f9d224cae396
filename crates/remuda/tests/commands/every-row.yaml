apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  kubernetesVersion: "1.32"
  aws: {region: eu-west-1, eksCluster: shop}
  clusterApi: {cluster: shop, namespace: cluster-shop}
  defaults:
    labels: {tier: web, enabled: "yes"}
    taints: ["team=ml:NoSchedule", "gpu:NoExecute"]
  pools:
    - {name: managed, size: {min: 0, max: 6}, instanceTypes: [g5.xlarge], amiType: AL2023_x86_64_NVIDIA, keyPair: ops, spot: true, createRole: {ebsCsi: true}}
    - {name: custom, backend: eks, size: 2, instanceTypes: [m6i.large], image: ami-0aaa, nodeRole: nodes, subnets: [subnet-0a]}
    - name: mixed
      backend: asg
      size: {min: 1, max: 9}
      zones: [eu-west-1a, eu-west-1b]
      instanceTypes: [m6i.large, m5.large]
      spot: {onDemandBase: 1}
      subnets: [subnet-0a, subnet-0b]
      securityGroups: [cluster, sg-0a]
      volumes: [{device: /dev/xvdf, sizeGiB: 100, type: io2, iops: 1000, kmsKey: alias/nodes}]
      kubelet: {config: {cpuManagerPolicy: static}, flags: [--v=2]}
      bootstrap: {before: login --password hunter2}
    - {name: legacy, backend: asg, size: 0, instanceTypes: [m5.large], amiType: AL2_x86_64, maxPods: 20, spot: {maxPrice: 0.2}}
    - {name: single, size: 4, zones: [eu-west-1a, eu-west-1b, eu-west-1c], instanceTypes: [m6i.large], image: ami-0aaa, tags: {team: web}}
    - {name: scaled, size: {min: 0, max: 5}, zones: [eu-west-1a], instanceTypes: [m6i.large], image: ami-0aaa, os: al2, spot: true, bootstrap: {after: echo hunter2}}
    - {name: metal, backend: tinkerbell, size: 2, image: "https://images.example.com/ubuntu.raw.gz", hardwareSelector: {type: worker}}

apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: shop}
spec:
  kubernetesVersion: "1.34"
  aws: {region: eu-west-1, eksCluster: shop}
  autoscaler:
    options: {scale-down-unneeded-time: 5m, balance-similar-node-groups: false, v: 4}
  defaults: {backend: asg, nodeRole: nodes, zones: [eu-west-1a, eu-west-1b]}
  pools:
    - name: general
      size: {min: 2, max: 6}
      instanceTypes: [m7g.xlarge]
      amiType: AL2023_ARM_64_STANDARD
      capacity: {cpu: 4}
      hourlyPrice: 0.2
      autoscaling: {priority: 50}
    - name: gpu
      backend: ec2
      size: {min: 0, max: 4}
      instanceTypes: [g5.xlarge]
      amiType: AL2023_x86_64_NVIDIA
      taints: ["team=ml:NoSchedule"]
      hourlyPrice: 1.5
      autoscaling: {groupPerZone: true}
    - name: windows
      backend: eks
      size: {min: 0, max: 3}
      instanceTypes: [m6i.xlarge]
      amiType: WINDOWS_CORE_2022_x86_64
      nodeRole: windows-nodes
    - {name: fixed, size: 1, instanceTypes: [m6i.large], amiType: AL2023_x86_64_STANDARD}

apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata: {name: a}
spec:
  infra_provider: aws
  k8s_version: v1.33.4
  region: eu-west-1
  control_plane: {managed: true, aws: {mp_role_name: nodes}}
  worker_nodes:
  - {name: one, quantity: 6, min_size: 3, max_size: 9, size: m6i.large, labels: {a: true}, taints: ['a=b:NoSchedule']}
  - {name: two, quantity: 2, az: eu-west-1b, size: m6i.large, node_image: ami-0a, root_volume: {size: 50, type: gp2}}

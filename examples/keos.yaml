# A descriptor whose one worker runs on MachineDeployments, because it has a node_image.
apiVersion: installer.stratio.com/v1beta1
kind: KeosCluster
metadata:
  name: storefront
spec:
  infra_provider: aws
  k8s_version: v1.33.4
  region: eu-west-1
  control_plane:
    managed: true
    aws: {mp_role_name: storefront-nodes}
  worker_nodes:
    - name: workers
      quantity: 6
      size: m5.xlarge
      node_image: ami-0123456789abcdef0
      os: al2023

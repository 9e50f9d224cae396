# A pool that Cluster Autoscaler may grow from nothing to ten spot machines.
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: jobs
spec:
  kubernetesVersion: "1.33"
  aws: {region: eu-west-1, eksCluster: storefront}
  autoscaler:
    options: {scale-down-unneeded-time: 5m}
  pools:
    - name: batch
      backend: asg
      size: {min: 0, max: 10}
      instanceTypes: [c6i.2xlarge, c6a.2xlarge]
      spot: true
      nodeRole: storefront-nodes
      taints: ["team=batch:NoSchedule"]

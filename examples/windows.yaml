# Windows nodes beside the Linux ones of storefront-cluster.json, which this Fleet leaves alone.
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: storefront-windows
spec:
  aws: {region: eu-west-1, eksCluster: storefront}
  pools:
    - name: windows
      size: 2
      instanceTypes: [m6i.xlarge]
      amiType: WINDOWS_CORE_2022_x86_64
      createRole: true # Windows cannot share the Linux nodes' role
      taints: ["os=windows:NoSchedule"] # keeps Linux pods off

# Never edit this file: see docs/formats.md.
apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: adopter}
spec:
  aws: {region: eu-west-1, eksCluster: storefront}
  pools:
    - name: general
      size: 6
      instanceTypes: [m5.xlarge]
      nodeRole: nodes
      adopts: legacy
      replaces: {eks.amazonaws.com/nodegroup: legacy}

# Never edit this file: see docs/formats.md. It has the fields that v1-fleet.yaml lacks.
apiVersion: remuda.dev/v1
kind: Fleet
metadata: {name: indirect}
spec:
  kubernetesVersion: "1.34"
  aws: {region: eu-west-1, eksCluster: storefront}
  clusterApi: {cluster: storefront, namespace: cluster-storefront}
  pools:
    - {name: managed, size: 3, instanceTypes: [m6i.large], nodeRole: nodes, paused: true}
    - {name: group, backend: asg, size: 3, instanceTypes: [m6g.large], instanceProfile: nodes}
    - {name: single, size: 3, instanceTypes: [m6i.large], image: ami-0123456789abcdef0, instanceProfile: nodes}
    - name: racks
      backend: tinkerbell
      size: 2
      capacity: {cpu: 16, memory: 60Gi}
      hardwareAffinity:
        required:
          - labelSelector:
              matchLabels: {type: worker}
              matchExpressions: [{key: rack, operator: In, values: [a1, a2]}]
        preferred:
          - weight: 50
            hardwareAffinityTerm:
              labelSelector:
                matchLabels: {disk: nvme}
                matchExpressions: [{key: rack, operator: NotIn, values: [a2]}]
      image: https://images.example.com/ubuntu-1.gz

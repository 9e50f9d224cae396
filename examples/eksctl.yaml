# The eksctl file of the group in storefront-cluster.json.
apiVersion: eksctl.io/v1alpha5
kind: ClusterConfig
metadata:
  name: storefront
  region: eu-west-1
  version: "1.33"
managedNodeGroups:
  - name: legacy
    instanceType: m5.xlarge
    desiredCapacity: 6
    availabilityZones: [eu-west-1a, eu-west-1b, eu-west-1c]
    iam:
      instanceRoleARN: arn:aws:iam::111122223333:role/storefront-nodes

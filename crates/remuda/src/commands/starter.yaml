# The node pools of one cluster. After an edit:
#   remuda validate -f fleet.yaml    checks this file, offline
#   remuda plan -f fleet.yaml        rehearses the change
#   remuda apply -f fleet.yaml       carries it out
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: my-cluster # marks the machines as this Fleet's, so do not rename it
spec:
  aws:
    region: eu-west-1
    eksCluster: my-cluster

  # Without this, new pools get the cluster's version. Raise it to upgrade.
  # kubernetesVersion: "1.34"

  pools:
    - name: general
      backend: eks # a managed node group; or asg, ec2, tinkerbell

      # A change to any of these replaces the nodes.
      instanceTypes: [m6i.large]
      amiType: AL2023_x86_64_STANDARD
      createRole: true # or name a role that you have, in nodeRole
      disk: {sizeGiB: 50}
      # spot: true

      # These change in place.
      size: 3 # or {min: 3, max: 10}, if an autoscaler owns the count
      # zones: [eu-west-1a, eu-west-1b, eu-west-1c]
      # labels: {tier: general}
      # taints: ["team=web:NoSchedule"]
      # tags: {cost-centre: web}

      # Nodes with these labels are drained and removed as this pool grows.
      # replaces: {eks.amazonaws.com/nodegroup: old-group}

      rollout:
        maxSurge: 25% # extra machines during a rollout
        maxUnavailable: 0 # ready nodes that may be missing
        # autoRollback: true # turn back if the first new node fails

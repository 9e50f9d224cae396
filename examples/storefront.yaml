# Moves a shop from an old managed node group to Kubernetes 1.34 on newer machines.
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: storefront
spec:
  kubernetesVersion: "1.34"
  aws:
    region: eu-west-1
    eksCluster: storefront
  pools:
    - name: general
      backend: asg # one Auto Scaling group in each zone
      size: 6
      zones: [eu-west-1a, eu-west-1b, eu-west-1c]

      # A change to any of these replaces the nodes.
      instanceTypes: [m7i.xlarge]
      amiType: AL2023_x86_64_STANDARD
      nodeRole: storefront-nodes
      disk: {sizeGiB: 60, type: gp3}

      # These change in place.
      labels: {workload: general}
      tags: {team: platform}

      # Nodes with these labels are drained and removed as the new ones become ready.
      replaces: {eks.amazonaws.com/nodegroup: legacy}

      rollout:
        maxSurge: 3 # up to three extra machines
        maxUnavailable: 0 # never fewer than six ready nodes

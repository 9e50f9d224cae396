# Never edit this file: see docs/formats.md.
apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: storefront
  namespace: platform
  labels: {owner: platform}
  annotations: {note: every field}
spec:
  kubernetesVersion: "1.34"
  aws: {region: eu-west-1, eksCluster: storefront}
  maxParallelPools: 2
  autoscaler:
    expanders: [priority, least-waste]
    options: {scale-down-unneeded-time: 5m}
  operator: {prune: true, deleteMachines: true}
  defaults:
    labels: {owner: platform}
  pools:
    - name: general
      backend: asg
      size: 6
      zones: [eu-west-1a, eu-west-1b, eu-west-1c]
      instanceTypes: [m7i.xlarge, m6i.xlarge]
      amiType: AL2023_x86_64_STANDARD
      nodeRole: storefront-nodes
      disk: {sizeGiB: 80, type: gp3, iops: 4000, throughput: 250, encrypted: true, kmsKey: alias/nodes}
      volumes:
        - {device: /dev/xvdf, sizeGiB: 100, type: gp3, iops: 3500, throughput: 200, encrypted: true, kmsKey: alias/data}
        - {device: /dev/xvdg, sizeGiB: 500, type: st1, encrypted: false}
      securityGroups: [cluster, sg-0a1b2c3d]
      targetGroups: ["arn:aws:elasticloadbalancing:eu-west-1:111122223333:targetgroup/web/0a1b"]
      keyPair: ops
      instanceMetadata: {requireTokens: false, hopLimit: 1}
      maxPods: 58
      kubelet: {config: {cpuManagerPolicy: static}, flags: [--v=2]}
      bootstrap:
        before: echo before
        settings: |
          apiVersion: node.eks.aws/v1alpha1
          kind: NodeConfig
          spec: {instance: {localStorage: {strategy: RAID0}}}
      labels: {workload: general}
      tags: {team: platform}
      replaces: {eks.amazonaws.com/nodegroup: legacy}
      rollout:
        maxSurge: 3
        maxUnavailable: 10%
        soak: 1m
        autoRollback: true
        joinTimeout: 20m
        drainTimeout: 1h
        loadBalancerWait: 45s
        unbudgetedMaxUnavailable: 1
        surgeLoneReplicas: true
        force: true
    - name: managed
      backend: eks
      size: {min: 1, max: 5}
      zones: [eu-west-1a]
      kubernetesVersion: "1.33"
      instanceTypes: [g5.xlarge]
      amiType: BOTTLEROCKET_x86_64_NVIDIA
      createRole: {ebsCsi: true, policies: [AmazonSSMManagedInstanceCore]}
      spot: true
      taints: ["team=ml:NoSchedule", {key: gpu, value: a10, effect: NoExecute}]
      autoscaling: {groupPerZone: true, priority: 10}
      hourlyPrice: 1.25
      upkeep:
        windows: [{days: [Sat, Sun], start: "02:00", duration: 4h, timeZone: Europe/Berlin}]
        repair: {after: 10m, maxUnready: 1}
        maxNodeAge: 720h
      rollout: {strategy: eksUpdate, canary: false}
    - name: by-name
      size: 0
      instanceTypes: [m6i.large]
      nodeRole: storefront-nodes
      launchTemplate: {name: nodes, version: 3}
    - name: by-id
      size: 0
      instanceTypes: [m6i.large]
      nodeRole: storefront-nodes
      launchTemplate: {id: lt-0a1b2c3d}
    - name: mixed
      backend: asg
      size: 0
      kubernetesVersion: "1.32"
      instanceTypes: [m5.large]
      amiType: AL2_x86_64
      instanceProfile: storefront-nodes
      spot: {onDemandBase: 1, onDemandPercent: 20, allocationStrategy: lowest-price, maxPrice: 0.25}
      bootstrap: {after: echo after}
    - name: single
      backend: ec2
      size: 1
      zones: [eu-west-1b]
      subnets: [subnet-0a1b2c3d]
      instanceTypes: [m6i.large]
      image: ami-0123456789abcdef0
      os: windows
      nodeRole: storefront-windows
      capacity: {cpu: 1900m, memory: 6Gi}
    - name: racks
      backend: tinkerbell
      size: 2
      image: https://images.example.com/ubuntu-1.gz
      hardwareSelector: {type: worker}
      install:
        metadataUrl: http://192.0.2.4:7080
        rootPartition: 2
        isoUrl: http://192.0.2.4:7080/iso/:macAddress/hook.iso
        users: [{name: ops, sshAuthorizedKeys: [ssh-ed25519 AAAAC3Nz]}]
      capacity: {cpu: 16, memory: 60Gi}
      taints: ["rack:NoSchedule"]
      rollout: {bootTimeout: 30m}
    - name: own-workflow
      backend: tinkerbell
      size: 0
      hardwareSelector: {type: storage}
      capacity: {cpu: 16, memory: 60Gi}
      install:
        template:
          name: own
          tasks:
            - name: install
              worker: "{{.device_1}}"
              actions:
                - {name: write, image: image2disk, timeout: 600, environment: {IMG_URL: "https://images.example.com/own.gz"}}

apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: fleets.remuda.dev
spec:
  group: remuda.dev
  names:
    kind: Fleet
    listKind: FleetList
    plural: fleets
    singular: fleet
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.readyNodes
      name: Nodes
      type: integer
    - jsonPath: .status.oldNodes
      name: Old
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1
    schema:
      openAPIV3Schema:
        description: The node pools of this cluster.
        properties:
          spec:
            description: The cluster and its pools.
            properties:
              autoscaler:
                description: Cluster Autoscaler's settings, for `render autoscaler`.
                properties:
                  expanders:
                    description: "How it chooses a pool. Default: `least-waste`, after `priority` if a pool has one."
                    items:
                      type: string
                    type: array
                  options:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: Its other flags, without the dashes.
                    type: object
                type: object
                x-kubernetes-preserve-unknown-fields: true
              aws:
                description: Where the machines live. Any pool on AWS needs it.
                properties:
                  eksCluster:
                    description: The EKS cluster's name.
                    type: string
                  region:
                    description: The cluster's region.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              clusterApi:
                description: Makes the pools Cluster API objects.
                properties:
                  cluster:
                    description: The name of the Cluster object.
                    type: string
                  namespace:
                    description: "Its namespace in the management cluster. Default: default."
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              defaults:
                description: "Fields for every pool: any but `name`, `replaces` and `adopts`."
                properties:
                  amiType:
                    description: "An image family that EKS publishes. Excludes `image`. Default: `BOTTLEROCKET_x86_64` on `eks`, and otherwise standard AL2023 for the instance types' architecture."
                    type: string
                  autoscaling:
                    description: How the pool is shown to Cluster Autoscaler.
                    properties:
                      groupPerZone:
                        description: "Whether each zone is a node group, as zonal volumes need. Default: false."
                        type: boolean
                      priority:
                        description: >-
                          Of the pools that would fit a pod, the autoscaler grows the one with the
                          highest.
                        type: integer
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  backend:
                    description: "What launches the machines: a managed node group, Auto Scaling groups, single instances or bare metal. Default: `ec2` with `image`, otherwise `eks`."
                    type: string
                  bootstrap:
                    description: Your additions to the machines' user data.
                    properties:
                      after:
                        description: Commands to run after the bootstrap script of AL2 or Windows.
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      before:
                        description: "Commands to run before the kubelet starts: shell, or PowerShell on Windows."
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      settings:
                        description: "Text that is merged over remuda's own: a whole NodeConfig on AL2023, TOML on Bottlerocket."
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  capacity:
                    additionalProperties:
                      x-kubernetes-preserve-unknown-fields: true
                    description: "What pods can use on one node, such as `{cpu: 3920m, memory: 14Gi, pods: 58}`. It informs rehearsals and configures nothing. Default: from the instance type, or from the smallest node on a matching server."
                    type: object
                  createRole:
                    description: "Whether remuda creates the role, under the name in `nodeRole` if there is one. Excludes `instanceProfile`. A change to its fields replaces no node. Default: false."
                    x-kubernetes-preserve-unknown-fields: true
                  disk:
                    description: The root disk.
                    properties:
                      encrypted:
                        description: "Whether the disk is encrypted. Default: true."
                        type: boolean
                      iops:
                        description: "Provisioned IOPS, which io1 and io2 need. Default: 3,000 on gp3."
                        type: integer
                      kmsKey:
                        description: "A KMS key's id, ARN or `alias/NAME`. Needs encryption. Default: the account's key for EBS."
                        type: string
                      sizeGiB:
                        description: "The size in GiB. Default: 20 for the root disk, or 50 on Windows."
                        type: integer
                      throughput:
                        description: "MiB/s, for gp3 only. Default: 125."
                        type: integer
                      type:
                        description: "The EBS volume type. Default: gp3."
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hardwareAffinity:
                    description: Which Hardware to use, and which first. Only for `tinkerbell`.
                    properties:
                      preferred:
                        description: Servers that meet these are taken first. A change reimages nothing.
                        items:
                          properties:
                            hardwareAffinityTerm:
                              description: Which servers are meant, written as an item of `required` is.
                              properties:
                                labelSelector:
                                  description: Conditions on its labels.
                                  properties:
                                    matchExpressions:
                                      description: Conditions that must all hold.
                                      items:
                                        properties:
                                          key:
                                            description: The label.
                                            type: string
                                          operator:
                                            description: How it is compared.
                                            type: string
                                          values:
                                            description: For `In` and `NotIn`.
                                            items:
                                              nullable: true
                                              x-kubernetes-preserve-unknown-fields: true
                                            type: array
                                        type: object
                                        x-kubernetes-preserve-unknown-fields: true
                                      type: array
                                    matchLabels:
                                      additionalProperties:
                                        nullable: true
                                        x-kubernetes-preserve-unknown-fields: true
                                      description: Labels that it must have.
                                      type: object
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                            weight:
                              description: Of those that a server meets, the last one's counts.
                              type: integer
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      required:
                        description: Terms of which a server must meet one, instead of `hardwareSelector`.
                        items:
                          properties:
                            labelSelector:
                              description: Conditions on its labels.
                              properties:
                                matchExpressions:
                                  description: Conditions that must all hold.
                                  items:
                                    properties:
                                      key:
                                        description: The label.
                                        type: string
                                      operator:
                                        description: How it is compared.
                                        type: string
                                      values:
                                        description: For `In` and `NotIn`.
                                        items:
                                          nullable: true
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                  type: array
                                matchLabels:
                                  additionalProperties:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: Labels that it must have.
                                  type: object
                              type: object
                              x-kubernetes-preserve-unknown-fields: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  hardwareSelector:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: Labels that a server's Hardware must have. Only for `tinkerbell`.
                    type: object
                  hourlyPrice:
                    description: >-
                      What one machine costs in an hour, in any one currency. It prices a rollout in
                      `plan`, and a node for the autoscaler.
                    x-kubernetes-preserve-unknown-fields: true
                  image:
                    description: An AMI's id, or on `tinkerbell` a disk image's URL. Excludes `amiType`.
                    type: string
                  install:
                    description: How the image gets onto a server. Only for `tinkerbell`.
                    properties:
                      isoUrl:
                        description: >-
                          The installer's ISO, to boot from virtual media instead of the network.
                          `:macAddress` stands for the server's. A change reimages nothing.
                        type: string
                      metadataUrl:
                        description: >-
                          Points the image's cloud-init at Tinkerbell's metadata service, by writing two
                          files.
                        type: string
                      rootPartition:
                        description: "The ext4 partition that those files are written to. Default: 1."
                        type: integer
                      template:
                        description: Your own Tinkerbell Template's `spec.data`, as text or as a map.
                        x-kubernetes-preserve-unknown-fields: true
                      users:
                        description: Accounts with sudo.
                        items:
                          properties:
                            name:
                              description: The account's name.
                              type: string
                            sshAuthorizedKeys:
                              description: Its public keys.
                              items:
                                type: string
                              type: array
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  instanceMetadata:
                    description: Access to the instance metadata service.
                    properties:
                      hopLimit:
                        description: "Hops that a token may travel. With 1, only pods on the host network get one. Default: 2."
                        type: integer
                      requireTokens:
                        description: "Whether IMDSv2 is required. Default: true."
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  instanceProfile:
                    description: The nodes' instance profile, by name or ARN.
                    type: string
                  instanceTypes:
                    description: >-
                      EC2 instance types, all of one architecture. A pool on AWS needs one, unless
                      its `launchTemplate` has it.
                    items:
                      type: string
                    type: array
                  keyPair:
                    description: The name of an EC2 key pair, for SSH.
                    type: string
                  kubelet:
                    description: The kubelet's settings.
                    properties:
                      config:
                        description: Fields of a KubeletConfiguration, merged over the image's.
                        x-kubernetes-preserve-unknown-fields: true
                      flags:
                        description: Flags such as `--v=2`, in order, with no spaces, quotes, `$` or backticks.
                        items:
                          type: string
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kubernetesVersion:
                    description: "Picks the image of an `amiType`. It may trail the Fleet's, and not lead it. With `image`, a change replaces nothing. Default: the Fleet's."
                    x-kubernetes-preserve-unknown-fields: true
                  labels:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: Node labels.
                    type: object
                  launchTemplate:
                    description: "A launch template of your own, by name or as a map. Only for `eks`. Default: one that remuda makes."
                    x-kubernetes-preserve-unknown-fields: true
                  maxPods:
                    description: "The kubelet's limit on pods. Default: what the instance type allows."
                    type: integer
                  nodeRole:
                    description: The nodes' IAM role, by name or ARN.
                    type: string
                  os:
                    description: "How `image` joins the cluster. Default: `al2023`, or what `amiType` implies."
                    type: string
                  paused:
                    description: "Stops all changes to the pool. Default: false."
                    type: boolean
                  rollout:
                    description: How fast and how carefully nodes are replaced.
                    properties:
                      accept:
                        description: >-
                          Findings that do not block, each as `REASON` or `REASON=OBJECT`, like
                          `--accept`.
                        items:
                          type: string
                        type: array
                      autoRollback:
                        description: "Whether a failed canary brings back the previous generation. Default: false."
                        type: boolean
                      bootTimeout:
                        description: "On bare metal, how long a server has to start its installer before another is tried. Default: 20m."
                        type: string
                      canary:
                        description: "Whether a new generation must prove itself on one node first. Default: true."
                        type: boolean
                      drainTimeout:
                        description: "How long draining may go on with nothing moving. The run then ends as blocked and forces nothing. Default: 15m."
                        type: string
                      force:
                        description: "Whether pods with no controller may be evicted, never to return. Default: false."
                        type: boolean
                      joinTimeout:
                        description: "From launch, or a server's boot, to a Ready node that runs its DaemonSets. Default: 15m; 30m on Windows, 1h on bare metal."
                        type: string
                      loadBalancerWait:
                        description: "How long a node is out of its load balancers before its pods go, where the cluster has any. Default: 30s."
                        x-kubernetes-preserve-unknown-fields: true
                      maxSurge:
                        description: "Extra machines allowed, as a count or a percentage of the size, rounded up. Default: 25%."
                        x-kubernetes-preserve-unknown-fields: true
                      maxUnavailable:
                        description: "Ready nodes that may be missing. A percentage rounds down. It and `maxSurge` cannot both be 0. Default: 0."
                        x-kubernetes-preserve-unknown-fields: true
                      soak:
                        description: "How long the canary must stay healthy. Default: 0s."
                        x-kubernetes-preserve-unknown-fields: true
                      strategy:
                        description: "With `replace`, remuda grows a new generation and drains the old one. With `eksUpdate`, only on `eks`, EKS's own update makes the changes that it supports. Default: replace."
                        type: string
                      surgeLoneReplicas:
                        description: "Whether a one-replica Deployment gets a second pod before its first goes. Default: false."
                        type: boolean
                      unbudgetedMaxUnavailable:
                        description: "Pods of a workload with no disruption budget that may be down at once. One always may. Default: 25%."
                        x-kubernetes-preserve-unknown-fields: true
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  securityGroups:
                    description: "Security group ids. They replace the cluster's, unless the list also holds the word `cluster`. Default: the cluster's."
                    items:
                      type: string
                    type: array
                  size:
                    description: >-
                      A count of nodes, or a range if an autoscaler owns the count. Surplus nodes are
                      drained first. Every pool needs one.
                    x-kubernetes-preserve-unknown-fields: true
                  spot:
                    description: "`true` for spot machines only, or a mix. Default: false."
                    x-kubernetes-preserve-unknown-fields: true
                  subnets:
                    description: "Subnet ids. Default: the cluster's."
                    items:
                      type: string
                    type: array
                  tags:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: AWS tags.
                    type: object
                  taints:
                    description: Node taints. Each is `key=value:Effect`, `key:Effect` or a map.
                    items:
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  targetGroups:
                    description: The ARNs of load balancer target groups to join.
                    items:
                      type: string
                    type: array
                  upkeep:
                    description: Maintenance windows, repairs and a greatest age.
                    properties:
                      maxNodeAge:
                        description: Nodes older than this, such as `720h`, are replaced.
                        type: string
                      repair:
                        description: "Whether nodes that stay unready are replaced. Default: false."
                        x-kubernetes-preserve-unknown-fields: true
                      windows:
                        description: "When `serve` may disrupt pods. Default: always."
                        items:
                          properties:
                            days:
                              description: "The days on which it opens. Default: all."
                              items:
                                type: string
                              type: array
                            duration:
                              description: How long it stays open.
                              type: string
                            start:
                              description: When it opens, on the 24-hour clock.
                              type: string
                            timeZone:
                              description: "An IANA time zone. Default: UTC."
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  volumes:
                    description: More disks. Each has a `device` and the fields of `disk`, and needs `sizeGiB`.
                    items:
                      properties:
                        device:
                          description: Where the disk is attached, such as `/dev/xvdf`.
                          type: string
                        encrypted:
                          description: "Whether the disk is encrypted. Default: true."
                          type: boolean
                        iops:
                          description: "Provisioned IOPS, which io1 and io2 need. Default: 3,000 on gp3."
                          type: integer
                        kmsKey:
                          description: "A KMS key's id, ARN or `alias/NAME`. Needs encryption. Default: the account's key for EBS."
                          type: string
                        sizeGiB:
                          description: "The size in GiB. Default: 20 for the root disk, or 50 on Windows."
                          type: integer
                        throughput:
                          description: "MiB/s, for gp3 only. Default: 125."
                          type: integer
                        type:
                          description: "The EBS volume type. Default: gp3."
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    type: array
                  zones:
                    description: "Zones of the cluster's region. Nodes in a zone that leaves the list are drained and removed. Default: each zone with a subnet."
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
              kubernetesVersion:
                description: "The nodes' minor version, such as \"1.34\". Default: the cluster's."
                x-kubernetes-preserve-unknown-fields: true
              maxParallelPools:
                description: "How many pools may replace or remove nodes at once. Default: 1."
                type: integer
              operator:
                description: What `serve` may delete.
                properties:
                  deleteMachines:
                    description: "Whether deleting the resource deletes its pools too. Default: false."
                    type: boolean
                  prune:
                    description: "Whether a pool that leaves the Fleet is drained and deleted. Default: false."
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              pools:
                description: >-
                  The node pools, in the order in which they roll. Write `[]` to prune the last
                  one.
                items:
                  properties:
                    adopts:
                      description: >-
                        An existing group of the pool's backend. If its machines are what the pool
                        describes, it becomes the pool's own and no node is replaced. Otherwise `replaces`
                        takes the nodes over, and without that the plan is blocked.
                      type: string
                    amiType:
                      description: "An image family that EKS publishes. Excludes `image`. Default: `BOTTLEROCKET_x86_64` on `eks`, and otherwise standard AL2023 for the instance types' architecture."
                      type: string
                    autoscaling:
                      description: How the pool is shown to Cluster Autoscaler.
                      properties:
                        groupPerZone:
                          description: "Whether each zone is a node group, as zonal volumes need. Default: false."
                          type: boolean
                        priority:
                          description: >-
                            Of the pools that would fit a pod, the autoscaler grows the one with the
                            highest.
                          type: integer
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    backend:
                      description: "What launches the machines: a managed node group, Auto Scaling groups, single instances or bare metal. Default: `ec2` with `image`, otherwise `eks`."
                      type: string
                    bootstrap:
                      description: Your additions to the machines' user data.
                      properties:
                        after:
                          description: Commands to run after the bootstrap script of AL2 or Windows.
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        before:
                          description: "Commands to run before the kubelet starts: shell, or PowerShell on Windows."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                        settings:
                          description: "Text that is merged over remuda's own: a whole NodeConfig on AL2023, TOML on Bottlerocket."
                          nullable: true
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    capacity:
                      additionalProperties:
                        x-kubernetes-preserve-unknown-fields: true
                      description: "What pods can use on one node, such as `{cpu: 3920m, memory: 14Gi, pods: 58}`. It informs rehearsals and configures nothing. Default: from the instance type, or from the smallest node on a matching server."
                      type: object
                    createRole:
                      description: "Whether remuda creates the role, under the name in `nodeRole` if there is one. Excludes `instanceProfile`. A change to its fields replaces no node. Default: false."
                      x-kubernetes-preserve-unknown-fields: true
                    disk:
                      description: The root disk.
                      properties:
                        encrypted:
                          description: "Whether the disk is encrypted. Default: true."
                          type: boolean
                        iops:
                          description: "Provisioned IOPS, which io1 and io2 need. Default: 3,000 on gp3."
                          type: integer
                        kmsKey:
                          description: "A KMS key's id, ARN or `alias/NAME`. Needs encryption. Default: the account's key for EBS."
                          type: string
                        sizeGiB:
                          description: "The size in GiB. Default: 20 for the root disk, or 50 on Windows."
                          type: integer
                        throughput:
                          description: "MiB/s, for gp3 only. Default: 125."
                          type: integer
                        type:
                          description: "The EBS volume type. Default: gp3."
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    hardwareAffinity:
                      description: Which Hardware to use, and which first. Only for `tinkerbell`.
                      properties:
                        preferred:
                          description: Servers that meet these are taken first. A change reimages nothing.
                          items:
                            properties:
                              hardwareAffinityTerm:
                                description: Which servers are meant, written as an item of `required` is.
                                properties:
                                  labelSelector:
                                    description: Conditions on its labels.
                                    properties:
                                      matchExpressions:
                                        description: Conditions that must all hold.
                                        items:
                                          properties:
                                            key:
                                              description: The label.
                                              type: string
                                            operator:
                                              description: How it is compared.
                                              type: string
                                            values:
                                              description: For `In` and `NotIn`.
                                              items:
                                                nullable: true
                                                x-kubernetes-preserve-unknown-fields: true
                                              type: array
                                          type: object
                                          x-kubernetes-preserve-unknown-fields: true
                                        type: array
                                      matchLabels:
                                        additionalProperties:
                                          nullable: true
                                          x-kubernetes-preserve-unknown-fields: true
                                        description: Labels that it must have.
                                        type: object
                                    type: object
                                    x-kubernetes-preserve-unknown-fields: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              weight:
                                description: Of those that a server meets, the last one's counts.
                                type: integer
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        required:
                          description: Terms of which a server must meet one, instead of `hardwareSelector`.
                          items:
                            properties:
                              labelSelector:
                                description: Conditions on its labels.
                                properties:
                                  matchExpressions:
                                    description: Conditions that must all hold.
                                    items:
                                      properties:
                                        key:
                                          description: The label.
                                          type: string
                                        operator:
                                          description: How it is compared.
                                          type: string
                                        values:
                                          description: For `In` and `NotIn`.
                                          items:
                                            nullable: true
                                            x-kubernetes-preserve-unknown-fields: true
                                          type: array
                                      type: object
                                      x-kubernetes-preserve-unknown-fields: true
                                    type: array
                                  matchLabels:
                                    additionalProperties:
                                      nullable: true
                                      x-kubernetes-preserve-unknown-fields: true
                                    description: Labels that it must have.
                                    type: object
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    hardwareSelector:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: Labels that a server's Hardware must have. Only for `tinkerbell`.
                      type: object
                    hourlyPrice:
                      description: >-
                        What one machine costs in an hour, in any one currency. It prices a rollout in
                        `plan`, and a node for the autoscaler.
                      x-kubernetes-preserve-unknown-fields: true
                    image:
                      description: An AMI's id, or on `tinkerbell` a disk image's URL. Excludes `amiType`.
                      type: string
                    install:
                      description: How the image gets onto a server. Only for `tinkerbell`.
                      properties:
                        isoUrl:
                          description: >-
                            The installer's ISO, to boot from virtual media instead of the network.
                            `:macAddress` stands for the server's. A change reimages nothing.
                          type: string
                        metadataUrl:
                          description: >-
                            Points the image's cloud-init at Tinkerbell's metadata service, by writing two
                            files.
                          type: string
                        rootPartition:
                          description: "The ext4 partition that those files are written to. Default: 1."
                          type: integer
                        template:
                          description: Your own Tinkerbell Template's `spec.data`, as text or as a map.
                          x-kubernetes-preserve-unknown-fields: true
                        users:
                          description: Accounts with sudo.
                          items:
                            properties:
                              name:
                                description: The account's name.
                                type: string
                              sshAuthorizedKeys:
                                description: Its public keys.
                                items:
                                  type: string
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    instanceMetadata:
                      description: Access to the instance metadata service.
                      properties:
                        hopLimit:
                          description: "Hops that a token may travel. With 1, only pods on the host network get one. Default: 2."
                          type: integer
                        requireTokens:
                          description: "Whether IMDSv2 is required. Default: true."
                          type: boolean
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    instanceProfile:
                      description: The nodes' instance profile, by name or ARN.
                      type: string
                    instanceTypes:
                      description: >-
                        EC2 instance types, all of one architecture. A pool on AWS needs one, unless
                        its `launchTemplate` has it.
                      items:
                        type: string
                      type: array
                    keyPair:
                      description: The name of an EC2 key pair, for SSH.
                      type: string
                    kubelet:
                      description: The kubelet's settings.
                      properties:
                        config:
                          description: Fields of a KubeletConfiguration, merged over the image's.
                          x-kubernetes-preserve-unknown-fields: true
                        flags:
                          description: Flags such as `--v=2`, in order, with no spaces, quotes, `$` or backticks.
                          items:
                            type: string
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    kubernetesVersion:
                      description: "Picks the image of an `amiType`. It may trail the Fleet's, and not lead it. With `image`, a change replaces nothing. Default: the Fleet's."
                      x-kubernetes-preserve-unknown-fields: true
                    labels:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: Node labels.
                      type: object
                    launchTemplate:
                      description: "A launch template of your own, by name or as a map. Only for `eks`. Default: one that remuda makes."
                      x-kubernetes-preserve-unknown-fields: true
                    maxPods:
                      description: "The kubelet's limit on pods. Default: what the instance type allows."
                      type: integer
                    name:
                      description: >-
                        Up to 63 lower-case letters, digits and `-`. Its nodes carry it as
                        `remuda.dev/pool`. A new name is a new pool, and `--prune` deletes the old one.
                      type: string
                    nodeRole:
                      description: The nodes' IAM role, by name or ARN.
                      type: string
                    os:
                      description: "How `image` joins the cluster. Default: `al2023`, or what `amiType` implies."
                      type: string
                    paused:
                      description: "Stops all changes to the pool. Default: false."
                      type: boolean
                    replaces:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: >-
                        Labels of existing nodes. Nodes that have them all are drained and removed as
                        the pool's own become ready.
                      type: object
                    rollout:
                      description: How fast and how carefully nodes are replaced.
                      properties:
                        accept:
                          description: >-
                            Findings that do not block, each as `REASON` or `REASON=OBJECT`, like
                            `--accept`.
                          items:
                            type: string
                          type: array
                        autoRollback:
                          description: "Whether a failed canary brings back the previous generation. Default: false."
                          type: boolean
                        bootTimeout:
                          description: "On bare metal, how long a server has to start its installer before another is tried. Default: 20m."
                          type: string
                        canary:
                          description: "Whether a new generation must prove itself on one node first. Default: true."
                          type: boolean
                        drainTimeout:
                          description: "How long draining may go on with nothing moving. The run then ends as blocked and forces nothing. Default: 15m."
                          type: string
                        force:
                          description: "Whether pods with no controller may be evicted, never to return. Default: false."
                          type: boolean
                        joinTimeout:
                          description: "From launch, or a server's boot, to a Ready node that runs its DaemonSets. Default: 15m; 30m on Windows, 1h on bare metal."
                          type: string
                        loadBalancerWait:
                          description: "How long a node is out of its load balancers before its pods go, where the cluster has any. Default: 30s."
                          x-kubernetes-preserve-unknown-fields: true
                        maxSurge:
                          description: "Extra machines allowed, as a count or a percentage of the size, rounded up. Default: 25%."
                          x-kubernetes-preserve-unknown-fields: true
                        maxUnavailable:
                          description: "Ready nodes that may be missing. A percentage rounds down. It and `maxSurge` cannot both be 0. Default: 0."
                          x-kubernetes-preserve-unknown-fields: true
                        soak:
                          description: "How long the canary must stay healthy. Default: 0s."
                          x-kubernetes-preserve-unknown-fields: true
                        strategy:
                          description: "With `replace`, remuda grows a new generation and drains the old one. With `eksUpdate`, only on `eks`, EKS's own update makes the changes that it supports. Default: replace."
                          type: string
                        surgeLoneReplicas:
                          description: "Whether a one-replica Deployment gets a second pod before its first goes. Default: false."
                          type: boolean
                        unbudgetedMaxUnavailable:
                          description: "Pods of a workload with no disruption budget that may be down at once. One always may. Default: 25%."
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    securityGroups:
                      description: "Security group ids. They replace the cluster's, unless the list also holds the word `cluster`. Default: the cluster's."
                      items:
                        type: string
                      type: array
                    size:
                      description: >-
                        A count of nodes, or a range if an autoscaler owns the count. Surplus nodes are
                        drained first. Every pool needs one.
                      x-kubernetes-preserve-unknown-fields: true
                    spot:
                      description: "`true` for spot machines only, or a mix. Default: false."
                      x-kubernetes-preserve-unknown-fields: true
                    subnets:
                      description: "Subnet ids. Default: the cluster's."
                      items:
                        type: string
                      type: array
                    tags:
                      additionalProperties:
                        nullable: true
                        x-kubernetes-preserve-unknown-fields: true
                      description: AWS tags.
                      type: object
                    taints:
                      description: Node taints. Each is `key=value:Effect`, `key:Effect` or a map.
                      items:
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    targetGroups:
                      description: The ARNs of load balancer target groups to join.
                      items:
                        type: string
                      type: array
                    upkeep:
                      description: Maintenance windows, repairs and a greatest age.
                      properties:
                        maxNodeAge:
                          description: Nodes older than this, such as `720h`, are replaced.
                          type: string
                        repair:
                          description: "Whether nodes that stay unready are replaced. Default: false."
                          x-kubernetes-preserve-unknown-fields: true
                        windows:
                          description: "When `serve` may disrupt pods. Default: always."
                          items:
                            properties:
                              days:
                                description: "The days on which it opens. Default: all."
                                items:
                                  type: string
                                type: array
                              duration:
                                description: How long it stays open.
                                type: string
                              start:
                                description: When it opens, on the 24-hour clock.
                                type: string
                              timeZone:
                                description: "An IANA time zone. Default: UTC."
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    volumes:
                      description: More disks. Each has a `device` and the fields of `disk`, and needs `sizeGiB`.
                      items:
                        properties:
                          device:
                            description: Where the disk is attached, such as `/dev/xvdf`.
                            type: string
                          encrypted:
                            description: "Whether the disk is encrypted. Default: true."
                            type: boolean
                          iops:
                            description: "Provisioned IOPS, which io1 and io2 need. Default: 3,000 on gp3."
                            type: integer
                          kmsKey:
                            description: "A KMS key's id, ARN or `alias/NAME`. Needs encryption. Default: the account's key for EBS."
                            type: string
                          sizeGiB:
                            description: "The size in GiB. Default: 20 for the root disk, or 50 on Windows."
                            type: integer
                          throughput:
                            description: "MiB/s, for gp3 only. Default: 125."
                            type: integer
                          type:
                            description: "The EBS volume type. Default: gp3."
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                    zones:
                      description: "Zones of the cluster's region. Nodes in a zone that leaves the list are drained and removed. Default: each zone with a subnet."
                      items:
                        type: string
                      type: array
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              conditions:
                description: Ready, Progressing and Degraded.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      description: What that means, and what to do about it.
                      type: string
                    observedGeneration:
                      description: The metadata.generation that this speaks of.
                      type: integer
                    reason:
                      description: The phase.
                      type: string
                    status:
                      description: True or False.
                      type: string
                    type:
                      description: Which of the three it is.
                      type: string
                  type: object
                type: array
              observedGeneration:
                description: The metadata.generation that this speaks of.
                type: integer
              oldNodes:
                description: Nodes still to be replaced.
                type: integer
              phase:
                description: What the Fleet is doing, or why it is not.
                type: string
              pools:
                description: Where each pool stands.
                items:
                  properties:
                    current:
                      description: Nodes of that generation.
                      type: integer
                    generation:
                      description: The generation that the pool is to run.
                      type: string
                    health:
                      items:
                        description: What the cloud says is wrong with one of its groups.
                        type: string
                      type: array
                    name:
                      description: The pool's name.
                      type: string
                    old:
                      description: Nodes still to be replaced.
                      type: integer
                    ready:
                      description: Ready nodes, of any generation.
                      type: integer
                    state:
                      description: As `remuda status` shows it.
                      type: string
                  type: object
                type: array
              readyNodes:
                description: Ready nodes in all pools.
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}

apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: Cluster
metadata: {name: shop}
spec:
  kubernetesVersion: 1.30
  datacenterRef: {kind: TinkerbellDatacenterConfig, name: hall}
  controlPlaneConfiguration: {count: 3, machineGroupRef: {name: plain}}
  workerNodeGroupConfigurations:
    - count: 4
      machineGroupRef: {name: plain}
      labels: {tier: 1}
      taints: [{key: team, value: ml, effect: NoSchedule}]
    - machineGroupRef: {name: custom}
      autoscalingConfiguration: {minCount: 1, maxCount: 5}
      upgradeRolloutStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 2}}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellDatacenterConfig
metadata: {name: hall}
spec: {tinkerbellIP: 10.0.0.2}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellMachineConfig
metadata: {name: plain}
spec: {hardwareSelector: {type: worker}, osFamily: ubuntu, osImageURL: 'http://images/plain-1.30.gz'}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellMachineConfig
metadata: {name: custom}
spec:
  hardwareAffinity: {required: [{labelSelector: {matchExpressions: [{key: gpu, operator: Exists}]}}]}
  templateRef: {name: own}
---
apiVersion: anywhere.eks.amazonaws.com/v1alpha1
kind: TinkerbellTemplateConfig
metadata: {name: own}
spec:
  template:
    tasks:
      - worker: '{{.device_1}}'
        actions:
          - {name: write, timeout: 600, environment: {IMG_URL: 'http://images/own.gz', TOKEN: hunter2}}

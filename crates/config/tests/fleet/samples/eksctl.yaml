apiVersion: eksctl.io/v1alpha5
metadata: {name: a, region: eu-west-1, version: 1.32, tags: {a: b}}
vpc: {subnets: {private: {one: {id: subnet-0a}, eu-west-1b: {}}}}
nodeGroups:
- {name: a, minSize: 1, maxSize: 2, subnets: [one], taints: {a: 'b:NoSchedule'}, preBootstrapCommands: [a, b]}
- {name: B, instanceSelector: {vCPUs: 2, memory: 4}, kubeletExtraConfig: {a: [1]}, additionalVolumes: [{volumeName: xvdf}]}
managedNodeGroups:
- {name: c, amiFamily: Bottlerocket, bottlerocket: {settings: {motd: a}}, labels: {a: b}, iam: {attachPolicyARNs: [a]}}
- {name: d, launchTemplate: {id: lt-0a, version: 1}, taints: [{key: a, effect: NoExecute}], spot: true}

apiVersion: remuda.dev/v1
kind: Fleet
metadata:
  name: racks
spec:
  pools:
    - name: workers
      backend: tinkerbell
      size: 3
      image: https://images.example.com/ubuntu-1.gz
      hardwareSelector: {type: worker}
      install:
        metadataUrl: http://192.0.2.4:7080
      capacity: {cpu: 16, memory: 60Gi}

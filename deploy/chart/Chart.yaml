apiVersion: v2
name: remuda
description: Keeps a cluster's node pools as its Fleets describe them, and serves them to Cluster Autoscaler
type: application
version: 0.1.0
appVersion: "0.1.0"

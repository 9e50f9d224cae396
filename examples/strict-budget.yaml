# As a later --snapshot, this replaces the database's budget in storefront-cluster.json with one that lets no pod go.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: orders-db, namespace: shop}
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: orders-db}

# Delivers the token and the region to the workload cluster. Both ways to install need it.
---
apiVersion: v1
kind: Secret
metadata:
  name: "${CLUSTER_NAME}-linode-ccm-credentials"
  namespace: "${NAMESPACE:=default}"
type: addons.cluster.x-k8s.io/resource-set
stringData:
  secret.yaml: |
    apiVersion: v1
    kind: Secret
    metadata:
      name: ccm-linode
      namespace: kube-system
    stringData:
      apiToken: "${LINODE_TOKEN}"
      region: "${LINODE_REGION}"
---
apiVersion: addons.cluster.x-k8s.io/v1beta2
kind: ClusterResourceSet
metadata:
  name: "${CLUSTER_NAME}-linode-ccm-credentials"
  namespace: "${NAMESPACE:=default}"
spec:
  clusterSelector:
    matchLabels:
      linode-ccm/cluster: "${CLUSTER_NAME}"
  # A new token reaches the cluster when this file is applied again.
  strategy: Reconcile
  resources:
    - {kind: Secret, name: "${CLUSTER_NAME}-linode-ccm-credentials"}

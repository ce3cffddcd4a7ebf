# The role opskit-reader of deploy/, which a wheel does not carry. A test keeps the two alike.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: opskit-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods, events]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [circuit-breaker]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]  # Its UID tells one cluster from another.
    verbs: [get]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  - apiGroups: [policy, batch, resource.k8s.io, nvcre.nvidia.com]
    resources: [poddisruptionbudgets, jobs, resourceslices, devicetaintrules]
    verbs: [get, list, watch]
  - apiGroups: [janitor.dgxc.nvidia.com]
    resources: [rebootnodes, terminatenodes, gpuresets]
    verbs: [get, list, watch]
  # A job's own object gives its state, size and restarts after its pods have gone.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch]
  - apiGroups: [jobset.x-k8s.io, leaderworkerset.x-k8s.io, kueue.x-k8s.io, batch.volcano.sh]
    resources: [jobsets, leaderworkersets, workloads, jobs]
    verbs: [get, list, watch]
  - apiGroups: [kubeflow.org, trainer.kubeflow.org, ray.io]
    resources: [pytorchjobs, mpijobs, trainjobs, rayjobs, rayclusters]
    verbs: [get, list, watch]
  - apiGroups: [karpenter.sh, scheduling.koordinator.sh]
    resources: [nodeclaims, nodepools, machines, provisioners, reservations, podmigrationjobs]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: opskit-reader
  namespace: nvsentinel
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch]

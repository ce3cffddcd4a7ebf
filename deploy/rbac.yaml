# Two roles. Bind opskit-reader to everyone who investigates, and both to those who act.
# The Roles are written for the lock namespace `nvsentinel`. kustomization.yaml moves them to yours.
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: opskit-operator
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods/eviction, events]
    verbs: [create]
  - apiGroups: [janitor.dgxc.nvidia.com]
    resources: [rebootnodes, terminatenodes, gpuresets]
    verbs: [create, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, machines]
    verbs: [delete]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations, podmigrationjobs]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: opskit-operator
  namespace: nvsentinel
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps/finalizers]  # The Lease's owner reference blocks its owner's deletion.
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create, patch, delete]
  # For gpu-reset without the janitor. This lets its holder run a privileged pod on any node.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete]
  # Only for a dry run of that Job's pod, which shows what admission would say to it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]

# Who has the roles of rbac.yaml. Set the groups and the namespace in kustomization.yaml.
# An operator needs both roles.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: opskit-readers
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: opskit-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: opskit-readers
  namespace: nvsentinel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: opskit-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-readers}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: opskit-operators
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: opskit-operator}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-operators}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: opskit-operators
  namespace: nvsentinel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: opskit-operator}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: opskit-operators}

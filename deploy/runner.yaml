# `opskit runner`, which can reboot machines. List this file in kustomization.yaml, which sets the
# image and the lock namespace.
# It has a namespace of its own: whoever may run a Job beside it could mount its secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: opskit-runner
  labels: {pod-security.kubernetes.io/enforce: restricted}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: opskit-runner
  namespace: opskit-runner
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: opskit-runner
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]  # Leave out delete, and it cannot terminate.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]  # Its UID tells one cluster from another.
    verbs: [get]
  # What would stand in the way of a drain, and who else is at work on a node.
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [circuit-breaker]
    verbs: [get, list]
  - apiGroups: [node.k8s.io]
    resources: [runtimeclasses]
    verbs: [get]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, devicetaintrules]
    verbs: [list]
  # The routes. Leave out the verbs that write, for any that your site does not use.
  - apiGroups: [janitor.dgxc.nvidia.com]
    resources: [rebootnodes, terminatenodes, gpuresets]
    verbs: [get, list, create, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, machines]
    verbs: [get, list, watch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodepools, provisioners]
    verbs: [list, watch]
  - apiGroups: [scheduling.koordinator.sh]
    resources: [reservations, podmigrationjobs]
    verbs: [get, list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: opskit-runner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: opskit-runner}
subjects:
  - {kind: ServiceAccount, name: opskit-runner, namespace: opskit-runner}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: opskit-runner
  namespace: nvsentinel
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [configmaps/finalizers]  # The Lease's owner reference blocks its owner's deletion.
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, patch, delete]
  # For burn-ins, and gpu-reset without the janitor. This lets it run a privileged pod on any node.
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [get, list, create, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]  # They say why a Job has no pod.
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: opskit-runner
  namespace: nvsentinel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: opskit-runner}
subjects:
  - {kind: ServiceAccount, name: opskit-runner, namespace: opskit-runner}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: opskit-runner
  namespace: default  # A node's events are kept here.
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: opskit-runner
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: opskit-runner}
subjects:
  - {kind: ServiceAccount, name: opskit-runner, namespace: opskit-runner}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: opskit-runner
  namespace: opskit-runner
data:
  # In a pod the context is named in-cluster. Copy your team's `jobs`, `rules`, `topology` and
  # `guards` here too. A runner reads its settings once, so restart it after a change.
  opskit.toml: |
    version = 1

    [contexts.in-cluster]
    writable = true
    # lock_namespace = "only if your team sets it too"
    # cluster_uid = "as `opskit doctor` prints it"
    # csp = { address = "provider.nvsentinel.svc:50051", token_file = "/etc/opskit-secrets/token" }
    # webhook = { url_file = "/etc/opskit-secrets/webhook-url", name = "prod-gpu" }

    [approval]
    kinds = ["terminate"]

    # [burn_in.dcgm]
    # image = "your copy of NVIDIA's DCGM image"
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: opskit-runner
  namespace: opskit-runner
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: opskit-runner}
  template:
    metadata:
      labels: {app.kubernetes.io/name: opskit-runner}
    spec:
      serviceAccountName: opskit-runner
      # A signal that is on its way is seen to its answer first. Keep this above `timeouts.signal`.
      terminationGracePeriodSeconds: 330
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: opskit-runner}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: runner
          image: example.com/opskit:0.1.0
          args: [runner, --listen=0.0.0.0:9811]
          env:
            - {name: OPSKIT_CONFIG, value: /etc/opskit/opskit.toml}
            - {name: XDG_STATE_HOME, value: /tmp}
          ports:
            - {name: metrics, containerPort: 9811}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 30
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:  # It watches every node and every pod, as the recorder does.
            requests: {cpu: 200m, memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/opskit, readOnly: true}
            - {name: secrets, mountPath: /etc/opskit-secrets, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: settings
          configMap: {name: opskit-runner}
        - name: secrets
          secret: {secretName: opskit-runner, optional: true}
        - name: tmp  # In memory, so that a drain need not ask about its data.
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: opskit-runner
  namespace: opskit-runner
spec:
  maxUnavailable: 1  # A rollout may drain the nodes that its own runners are on.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: opskit-runner}

# `opskit record`, which only reads the cluster. List this file in kustomization.yaml, which sets
# the image and the lock namespace.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: opskit-recorder
  namespace: opskit
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: opskit-recorder
rules:
  - apiGroups: [""]
    resources: [nodes, pods, events]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]  # Its UID marks each case file as this cluster's.
    verbs: [get]
  # A job's own object says that it has failed or restarted.
  - apiGroups: [batch, batch.volcano.sh, nvcre.nvidia.com]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [jobset.x-k8s.io, leaderworkerset.x-k8s.io, kueue.x-k8s.io]
    resources: [jobsets, leaderworkersets, workloads]
    verbs: [list, watch]
  - apiGroups: [kubeflow.org, trainer.kubeflow.org, ray.io]
    resources: [pytorchjobs, mpijobs, trainjobs, rayjobs, rayclusters]
    verbs: [list, watch]
  # These say what was wrong with its nodes, and who was taking them away.
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices, devicetaintrules]
    verbs: [list, watch]
  - apiGroups: [janitor.dgxc.nvidia.com]
    resources: [rebootnodes, terminatenodes, gpuresets]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: opskit-recorder
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: opskit-recorder}
subjects:
  - {kind: ServiceAccount, name: opskit-recorder, namespace: opskit}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: opskit-recorder
  namespace: nvsentinel
rules:
  - apiGroups: [""]
    resources: [configmaps]  # opskit's journals, which say that a job was drained, and by whom.
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: opskit-recorder
  namespace: nvsentinel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: opskit-recorder}
subjects:
  - {kind: ServiceAccount, name: opskit-recorder, namespace: opskit}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: opskit-recorder
  namespace: opskit
data:
  # Copy your team's `jobs` here, or jobs of your own launchers are not recorded.
  opskit.toml: |
    version = 1

    # With this, each case file keeps its GPUs' series too.
    # [contexts.in-cluster.prometheus]
    # url = "http://prometheus-operated.monitoring.svc:9090"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: opskit-cases
  namespace: opskit
spec:
  accessModes: [ReadWriteOnce]  # ReadWriteMany, if JupyterLab is to mount it from another node.
  resources:
    requests: {storage: 12Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: opskit-recorder
  namespace: opskit
spec:
  replicas: 1
  strategy: {type: Recreate}  # One folder has one writer.
  selector:
    matchLabels: {app.kubernetes.io/name: opskit-recorder}
  template:
    metadata:
      labels: {app.kubernetes.io/name: opskit-recorder}
    spec:
      serviceAccountName: opskit-recorder
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: recorder
          image: example.com/opskit:0.1.0
          args: [record, /cases, --max-gib=10, --max-days=30, --listen=0.0.0.0:9810]
          env:
            - {name: OPSKIT_CONFIG, value: /etc/opskit/opskit.toml}
          ports:
            - {name: metrics, containerPort: 9810}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            initialDelaySeconds: 60
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          resources:  # Enough for 5,000 nodes. docs/performance.md has the measurement.
            requests: {cpu: 200m, memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: cases, mountPath: /cases}
            - {name: settings, mountPath: /etc/opskit, readOnly: true}
      volumes:
        - name: cases
          persistentVolumeClaim: {claimName: opskit-cases}
        - name: settings
          configMap: {name: opskit-recorder}

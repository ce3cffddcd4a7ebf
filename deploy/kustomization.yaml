# `kubectl apply -k deploy` installs all that a first action needs. docs/team-setup.md explains it.
# What differs from site to site is in the three numbered places.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# 1. Your groups, as the API server knows them, and where journals and locks go.
configMapGenerator:
  - name: site
    options:
      annotations: {config.kubernetes.io/local-config: "true"}  # It is never sent to the cluster.
    literals:
      - readers=opskit-readers
      - operators=opskit-operators
      # With NVSentinel's janitor this must be its namespace, which is usually nvsentinel.
      - lockNamespace=opskit

# 2. The parts. The last two are optional, and need the image below.
resources:
  - namespace.yaml
  - rbac.yaml
  - bindings.yaml
  - approval.yaml  # Leave it out before Kubernetes 1.30.
  # - runner.yaml
  # - recorder.yaml

# 3. The image that you have built from deploy/Dockerfile.
images:
  - name: example.com/opskit
    newName: registry.example.com/opskit
    newTag: 0.1.0

replacements:
  - source: {name: site, fieldPath: data.readers}
    targets:
      - select: {name: opskit-readers}
        fieldPaths: [subjects.0.name]
  - source: {name: site, fieldPath: data.operators}
    targets:
      - select: {name: opskit-readers}
        fieldPaths: [subjects.1.name]
      - select: {name: opskit-operators}
        fieldPaths: [subjects.0.name]
  - source: {name: site, fieldPath: data.lockNamespace}
    targets:
      - select: {namespace: nvsentinel}
        fieldPaths: [metadata.namespace]

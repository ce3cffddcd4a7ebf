# The lock namespace of a cluster that has no janitor. The recorder runs here too.
# NVSentinel's own namespace is not listed, or `kubectl delete -k` would remove NVSentinel.
apiVersion: v1
kind: Namespace
metadata:
  name: opskit
  labels:
    pod-security.kubernetes.io/enforce: privileged  # A GPU reset and a burn-in need that.

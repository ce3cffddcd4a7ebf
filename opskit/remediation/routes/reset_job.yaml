# opskit adds the name, the namespace, nodeName, the image and the GPUs to reset.
spec:
  activeDeadlineSeconds: 300
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      runtimeClassName: nvidia
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers:
        - name: gpu-reset
          securityContext: {privileged: true}
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {cpu: 100m, memory: 128Mi}
          env:
            - {name: NVIDIA_VISIBLE_DEVICES, value: void}
            - {name: DRIVER_ROOT, value: /run/nvidia/driver}
            - {name: WRITE_SYSLOG_EVENT, value: "true"}
          volumeMounts:
            - {name: dev, mountPath: /dev}
            - {name: syslog, mountPath: /run/systemd/journal/dev-log}
            - {name: driver, mountPath: /run/nvidia/driver}
            - {name: sys, mountPath: /run/nvidia/driver/sys}
      volumes:
        - {name: dev, hostPath: {path: /dev}}
        - {name: syslog, hostPath: {path: /run/systemd/journal/dev-log}}
        - {name: driver, hostPath: {path: /run/nvidia/driver}}
        - {name: sys, hostPath: {path: /sys}}

# `dcgmi diag` on all of a node's GPUs. The image needs DCGM, with its diagnostic plugins.
# opskit adds the name, the namespace, nodeName, the image and the GPUs.
spec:
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      containers:
        - name: burn-in
          securityContext: {capabilities: {add: [SYS_ADMIN]}}
          env:
            - {name: LEVEL, value: "3"}
          command:
            - /bin/sh
            - -c
            - |
              nv-hostengine || exit 125
              dcgmi diag --run "$LEVEL"
              # 226 and 205 say that a test ran and failed. Any other error is DCGM's own.
              case $? in
                0) exit 0 ;;
                226 | 205) exit 1 ;;
                *) exit 125 ;;
              esac

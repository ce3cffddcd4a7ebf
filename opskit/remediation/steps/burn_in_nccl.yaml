# An NCCL all-reduce over a node's GPUs, or over those of two nodes. The image needs PyTorch.
# opskit adds the name, the namespace, nodeName, the image and the GPUs, and sets GPUS, NNODES,
# NODE_RANK and MASTER_ADDR. Add your RDMA devices, or a pair is tested over the pod network.
metadata:
  annotations: {opskit.dev/pair: "true"}
spec:
  ttlSecondsAfterFinished: 86400
  template:
    spec:
      automountServiceAccountToken: false
      tolerations: [{operator: Exists}]
      volumes:
        - {name: shm, emptyDir: {medium: Memory}}
      containers:
        - name: burn-in
          securityContext: {capabilities: {add: [IPC_LOCK]}}
          volumeMounts:
            - {name: shm, mountPath: /dev/shm}
          env:
            - {name: NCCL_DEBUG, value: WARN}
            - {name: ROUNDS, value: "200"}
            - {name: MIN_BUS_GBPS, value: "0"}  # Set it to nine tenths of what a good node gives.
          command:
            - /bin/sh
            - -c
            - |
              python3 -c 'import torch.distributed' || exit 125
              cat > /dev/shm/burn_in.py <<'END'
              import os, sys, time
              from datetime import timedelta
              import torch, torch.distributed as dist

              torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
              dist.init_process_group("nccl", timeout=timedelta(minutes=3))
              open("/dev/shm/began", "a").close()
              ranks, rounds = dist.get_world_size(), int(os.environ["ROUNDS"])
              data, seconds = torch.empty(2**28, device="cuda"), 0.0
              for turn in range(-5, rounds):  # The first five warm up.
                  data.fill_(1)
                  torch.cuda.synchronize()
                  began = time.monotonic()
                  dist.all_reduce(data)
                  torch.cuda.synchronize()
                  if turn >= 0:
                      seconds += time.monotonic() - began
                  if not bool((data == ranks).all()):
                      sys.exit(f"Rank {dist.get_rank()} got a wrong sum")
              bus = 2 * (ranks - 1) / ranks * data.nbytes * rounds / seconds / 1e9
              print(f"Rank {dist.get_rank()} of {ranks}: bus bandwidth {bus:.1f} GB/s")
              dist.destroy_process_group()
              sys.exit(bus < float(os.environ["MIN_BUS_GBPS"]))
              END
              python3 -m torch.distributed.run --nnodes "$NNODES" --node-rank "$NODE_RANK" \
                --nproc-per-node "$GPUS" --master-addr "$MASTER_ADDR" --master-port 29500 \
                /dev/shm/burn_in.py && exit 0
              # With no CUDA, or no way to the other pod, it has tested nothing.
              [ -e /dev/shm/began ] && exit 1
              exit 125

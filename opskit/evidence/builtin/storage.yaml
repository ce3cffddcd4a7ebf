# File systems and object stores, in a job's own log.
version: 1
signatures:
  - code: shared-memory
    meaning: environment
    says: The pod's shared memory is too small
    advice: Mount a larger emptyDir with medium Memory at /dev/shm.
    pattern:
      - '(?i)failed to extend /dev/shm|posix_fallocate failed|Error while (?:creating|attaching to) shared memory segment'
      - 'unable to (?:write to file|allocate shared memory\S*|open shared memory object|mmap \d+ bytes from file).*</torch_'
    examples:
      - "NCCL WARN Error: failed to extend /dev/shm/nccl-Ab12Cd to 9637892 bytes: No space left on device"
      - "RuntimeError: unable to write to file </torch_41_1_0>: No space left on device (28)"

  - code: storage
    meaning: environment
    says: Storage failed
    advice: Check the volume, its quota and its server.
    only_first: true
    pattern:
      - '(?i)(?:error|errno|failed|cannot|unable).*(?:Stale (?:NFS )?file handle|Input/output error|No space left on device|Disk quota exceeded|Read-only file system|Transport endpoint is not connected|transport endpoint shutdown|Remote I/O error)'
      - 'PytorchStreamWriter failed writing|inline_container.cc:\d+\] \. unexpected pos'
    examples:
      - "OSError: [Errno 5] Input/output error: '/data/shard-0041.tar'"
      - "OSError: [Errno 122] Disk quota exceeded"
      - "RuntimeError: [enforce fail at inline_container.cc:603] . unexpected pos 1024 vs 960"

  - code: remote-store
    meaning: environment
    says: A remote store or service refused or failed
    advice: Check the job's credentials and the service's status.
    only_first: true
    pattern: '{start}(?:botocore|boto3|s3fs|gcsfs|google\.(?:api_core|auth|cloud)|azure\.core|huggingface_hub|requests|urllib3?|wandb)\.[\w.]*(?:Error|Exception|Forbidden|Unavailable|TooManyRequests|Timeout):'
    examples: ["botocore.exceptions.ClientError: An error occurred (SlowDown) when calling the PutObject operation"]

  - code: missing-package
    meaning: environment
    says: The container lacks a package
    advice: Check the image.
    only_first: true
    pattern: '{start}ModuleNotFoundError: '
    examples: ["ModuleNotFoundError: No module named 'flash_attn'"]

  - code: not-permitted
    meaning: environment
    says: The container lacks a permission, or is past a limit
    advice: Check the image, the pod's security context and its volumes.
    only_first: true
    pattern: '{start}PermissionError: |(?:Error|errno).*(?:Too many open files|Address already in use)|EADDRINUSE'
    examples: ["OSError: [Errno 24] Too many open files"]

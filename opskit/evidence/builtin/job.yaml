# The job's own errors, and its progress. These are the catch-alls, so they are tried last.
version: 1
signatures:
  - code: not-a-number
    meaning: ambiguous
    says: One rank found a NaN or a wrong result, which is usually the code's or the data's
    advice: Run the same step on another GPU. If it passes there, suspect silent data corruption on this one.
    widespread: workload
    only_first: true
    pattern: '(?i)found (?:NaN|Inf) in local (?:grad|forward)|Unexpected result (?:nan|inf)'
    examples: ["AssertionError: Rank 41: found NaN in local grad norm in backward pass"]

  # NCCL's own summary, which it prints before the cause.
  - code: nccl-error
    meaning: exit
    says: NCCL failed
    pattern: 'NCCL [Ee]rror|nccl(?:UnhandledCuda|System|Internal)Error|ncclInvalid(?:Usage|Argument)|NCCL communicator was aborted|NCCL operation \S+ failed|watchdog thread terminated|DistBackendError'
    examples: ["torch.distributed.DistBackendError: NCCL error in: ProcessGroupNCCL.cpp:1970, unhandled system error"]

  - code: connection-lost
    meaning: peer
    says: A connection was lost or timed out
    pattern:
      - '{start}[\w.]*(?:Connection\w*Error|BrokenPipeError|TimeoutError|EOFError|RpcError|DistStoreError|UnavailableError|DeadlineExceededError|gaierror)(?::|$)'
      - '{start}[\w.]*(?:Error|Exception): .*(?i:connection (?:reset|refused|closed)|broken pipe|timed? ?out|UNAVAILABLE:|DEADLINE_EXCEEDED|\bgloo\b|socket closed|heartbeat)'
    examples: ["ConnectionResetError: [Errno 104] Connection reset by peer", "RuntimeError: Gloo connectFullMesh failed"]

  - code: exception
    meaning: workload
    says: The job raised an error of its own
    only_first: true
    pattern:
      - '{start}(?:\w+\.)*(?:[A-Z]\w*Error|(?:[A-Z]\w*)?Exception): (?:[^\d\s]|\d+(?:[^\d.]|$))'
      - '{start}(?:\w+\.)*[A-Z]\w*(?:Error|Exception)\s*$'
      - '{start}panic: |thread \S+ panicked at|error: (?:unrecognized arguments|the following arguments are required)|can.t open file .*No such file'
    examples: ["[rank3]: KeyError: 'targets'", "AssertionError", "jax.errors.TracerError: boom"]
    counterexamples:
      - "    raise ValueError(message)"
      - "    except KeyError:"
      - "WARNING: ImportError: apex is missing, so falling back"
      - "MeanSquaredError: 0.031"

  - code: progress
    meaning: progress
    says: Training made progress
    pattern: '(?i)\b(?:step|iter|iteration|epoch|global_step)\W{1,4}\d+.*\b\w*loss|\bloss\W{1,4}\d+\.\d|throughput\W{1,3}\d'
    examples: ["step 4120 | loss 1.871", " iteration  120/ 5000 | lm loss: 6.1E+00"]

  - code: progress-bar
    meaning: progress
    says: A progress bar moved
    pattern: '(?i)\d(?:it/s|s/it)\b'
    examples: ["41%|####| 41/100 [00:08<00:12, 4.91it/s]"]

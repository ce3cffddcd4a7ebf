# PyTorch's watchdog, torchrun, MPI, Ray and Slurm. Timeouts, signals and summaries blame nobody:
# torchrun's "Root Cause" is only the first failure within one pod, and nothing here matches it.
version: 1
signatures:
  # The groups let opskit compare the collectives at which ranks timed out.
  - code: watchdog-timeout
    meaning: timeout
    says: A collective timed out
    pattern:
      - 'Rank (?P<member>\d+)\] Watchdog caught collective operation timeout: WorkNCCL\(SeqNum=(?P<sequence>\d+), OpType=(?P<operation>\w+)(?:, NumelIn=(?P<size>\d+))?'
      - 'Watchdog caught collective operation timeout|Timeout at NCCL work|Exception \(either an error or timeout\) detected by watchdog'
    examples:
      - "[rank9]:[E105 02:10:00.1 ProcessGroupNCCL.cpp:632] [Rank 9] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=77, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)=600000)"

  # The rank that a dump signal names was the first to complain, so it is not captured as a peer.
  - code: dump-signal
    meaning: exit
    says: Another rank timed out
    pattern:
      - '(?i)dump signal.*last enqueued NCCL work: (?P<enqueued>\d+), last completed NCCL work: (?P<completed>\d+)'
      - 'Received a (?:dump|global timeout) signal|Observed flight recorder dump signal|remote error detected from rank'
    examples:
      - "[Rank 3] Received a dump signal due to a collective timeout from rank 1. Last enqueued NCCL work: 76, last completed NCCL work: 76."

  - code: gil-held
    meaning: stuck
    says: Python is stuck while it holds the GIL
    pattern: 'Could not acquire GIL'
    examples: ["[PG ID 0 Rank 4] Could not acquire GIL within 300 ms on exit, possible GIL induced hang"]

  - code: watchdog-stuck
    meaning: timeout
    says: A CUDA or NCCL call hung
    pattern: 'watchdog got stuck for \d+ ?seconds|Heartbeat monitor timed out'
    examples: ["[PG ID 0 Rank 4] ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress"]

  - code: barrier-missed
    meaning: stuck
    says: It never reached a barrier
    pattern: 'Ranks? (?P<ranks>\d[\d, ]*) failed to pass monitoredBarrier'
    examples: ["[Rank 0]: Ranks 17, 18 failed to pass monitoredBarrier in 60000 ms"]

  - code: rendezvous-timeout
    meaning: timeout
    says: Ranks did not all arrive
    advice: Check that every pod was scheduled and can reach the master's address.
    pattern:
      - 'RendezvousTimeoutError|Timed out after \d+ seconds waiting for clients|Timed out initializing process group'
      - 'client socket has timed out after|Error: (?:Socket Timeout|wait timeout after)|got error: (?:Socket Timeout|wait timeout)'
      - 'monitoredBarrier, but received errors|Barrier timed out|One or more tensors were submitted to be reduced'
    examples:
      - "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 7/8 clients joined."

  - code: death-signal
    meaning: stopped
    says: Something outside stopped the launcher
    only_first: true
    pattern: 'Received (?:\d+|Signals\.\w+|SIG\w+) death signal|SignalException: Process \d+ got signal'
    examples: ["W0105 02:10:00.000000 1 api.py:753] Received 15 death signal, shutting down workers"]

  - code: preempted
    meaning: disruption
    says: Its node was preempted or drained
    pattern: "node was (?:preempted|terminated expectedly|drained)|CANCELLED AT .* DUE TO (?:PREEMPTION|JOB REQUEUE)|(?i:received (?:a )?preemption (?:notice|signal))"
    examples: ["(Trainer pid=9) the actor's node was preempted: spot", "*** JOB 7 ON n1 CANCELLED AT 2026-01-05T02:10:00 DUE TO PREEMPTION ***"]

  - code: time-limit
    meaning: workload
    says: The job ran past its time limit
    pattern: 'CANCELLED AT .* DUE TO TIME LIMIT'
    examples: ["*** JOB 7 ON n1 CANCELLED AT 2026-01-05T02:10:00 DUE TO TIME LIMIT ***"]

  - code: host-out-of-memory
    meaning: workload
    says: The job ran out of host memory
    advice: Raise the pod's memory limit, or use less.
    pattern: "killed due to the node running low on memory|Detected \\d+ oom.kill event|DefaultCPUAllocator: can't allocate memory|std::bad_alloc|{start}(?:\\S+\\._Array)?MemoryError(?::|$)"
    examples: ["ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory."]

  - code: process-killed
    meaning: ambiguous
    says: A process was killed with SIGKILL
    advice: That is most often the kernel's OOM killer. Compare the pod's use of memory with its limit.
    pattern:
      - 'failed \(exitcode: -9\)|exits with return code = -9|terminated with signal SIGKILL|is killed by signal: Killed'
      - 'process rank (?P<ranks>\d+) with PID \d+ on node \S+ exited on signal 9\b'
    examples: ["E0105 02:10:00.000000 1 api.py:1002] failed (exitcode: -9) local_rank: 1 (pid: 6) of binary: python"]

  - code: bus-error
    meaning: ambiguous
    says: A process died of a bus error
    advice: That is often shared memory that is too small, or a mapped file whose storage failed.
    pattern: 'failed \(exitcode: -7\)|return code = -7|(?i:bus error)'
    examples: ["RuntimeError: DataLoader worker (pid 88) is killed by signal: Bus error."]

  - code: process-crashed
    meaning: ambiguous
    says: A process crashed
    advice: That is usually native code of the job's own. Run it again on other nodes, with PYTHONFAULTHANDLER=1.
    pattern:
      - 'process rank (?P<ranks>\d+) with PID \d+ on node \S+ exited on signal (?:4|8|11)\b'
      - 'failed \(exitcode: -(?:4|8|11)\)|return code = -(?:4|8|11)\b|Segmentation fault|with signal SIGSEGV'
    examples: ["failed (exitcode: -11) local_rank: 0 (pid: 4) of binary: python"]

  - code: launcher-lost-peer
    meaning: peer
    says: The launcher lost touch with a worker
    pattern:
      - 'Remote daemon ?: \S+ on node {peer}'
      - '(?:ssh: connect to host|Connection to) {peer} (?:port \d+:|closed by remote host)'
      - 'ssh: Could not resolve hostname {peer}'
      - 'marked dead because the detector|DUE TO NODE FAILURE'
    examples: ["  Remote daemon: [[1,0],3] on node trainer-worker-2", "Connection to trainer-worker-2 closed by remote host."]

  - code: rendezvous-lost
    meaning: peer
    says: It lost the rendezvous, whose host is usually the first pod
    pattern: 'Rendezvous(?:Connection|Closed|State)Error|DistNetworkError|TCPStore.*(?:failed|shut down too early)|Failed to recv, got 0 bytes'
    examples: ["torch.distributed.elastic.rendezvous.api.RendezvousConnectionError: The connection to the C10d store has failed."]

  - code: launcher-summary
    meaning: exit
    says: The launcher reports that a process failed
    pattern:
      - 'ChildFailedError|failed \(exitcode: -?\d+\)|Process(?:Exited|Raised)Exception|CalledProcessError|exits with return code'
      - 'Horovod has been shut down|Horovod(?:InternalError| detected that)|Engine(?:Dead|Generate)Error|AsyncEngineDeadError|Engine (?:core|process) \w+ (?:failed|to start)|WorkerProc \w+ failed'
      - 'ray\.[\w.]*(?:ActorDied|RayActor|ActorUnavailable|NodeDied|WorkerCrashed|ObjectLost|OwnerDied|LocalRayletDied|RayTask|TrainingFailed|WorkerGroup|Tune|RayChannel\w*)Error'
      - 'DataLoader worker \(pid\(s\) [\d, ]+\) exited unexpectedly|is killed by signal: (?:Terminated|Aborted)|CancelledError|SystemExit|CheckpointException|BrokenProcessPool'
    examples:
      - "torch.distributed.elastic.multiprocessing.errors.ChildFailedError: "
      - "ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task."

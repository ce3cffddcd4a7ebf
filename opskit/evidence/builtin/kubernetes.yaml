# What Kubernetes and its controllers write. Each record is put as one line before it is matched:
#   pod:       Condition TYPE REASON: MESSAGE | Status REASON: MESSAGE | Waiting REASON: MESSAGE
#              | Terminated CODE REASON: MESSAGE | Event REASON: MESSAGE
#   workload:  STATE REASON: MESSAGE | Event REASON: MESSAGE
#   node:      Event TYPE REASON: MESSAGE | Taint KEY=VALUE | Annotation KEY=VALUE | Finding TEXT
# For a pod or a workload, `says` follows its name.
version: 1
signatures:
  - code: own-storage-limit
    where: pod
    meaning: workload
    says: was evicted for exceeding its own storage limit
    pattern: 'exceeds? the (?:total )?limit|exceeded its local ephemeral storage limit'
    examples: ["Status Evicted: Pod ephemeral local storage usage exceeds the total limit of containers 1Gi."]

  - code: preempted-pod
    where: pod
    meaning: disruption
    says: was preempted
    pattern: '^Condition \w+ PreemptionBy\w+|^Status Preempting|^Event Preempted|^Event Evict:.*(?:preempt|reclaim)|^Condition TerminationTarget \w*Preempt'
    examples: ["Condition DisruptionTarget PreemptionByScheduler: making room", "Event Preempted: Preempted by pod x"]

  - code: evicted
    where: pod
    meaning: disruption
    says: was evicted, as in a drain
    pattern: '^Condition \w+ EvictionByEvictionAPI|^Event Evict(?:ed)?:'
    examples: ["Condition DisruptionTarget EvictionByEvictionAPI: Eviction API: evicting", "Event Evicted: Evicted pod: Drifted"]

  - code: stopped-by-kubelet
    where: pod
    meaning: disruption
    says: was stopped by its kubelet (pressure or shutdown)
    pattern: '^Condition \w+ TerminationByKubelet|^Status (?:Evicted|Shutdown|NodeShutdown|Terminated):'
    examples: ["Status Evicted: The node was low on resource: memory."]

  - code: node-tainted
    where: pod
    meaning: lost
    says: was deleted because of a taint on its node
    pattern: '^Condition \w+ DeletionByTaintManager|^Event TaintManagerEviction: Marking for deletion'
    examples: ["Event TaintManagerEviction: Marking for deletion Pod ml/a-0"]
    counterexamples: ["Event TaintManagerEviction: Cancelling deletion of Pod ml/a-0"]

  - code: node-lost
    where: pod
    meaning: lost
    says: was collected because its node was gone
    pattern: '^Condition \w+ DeletionByPodGC|^Status NodeLost'
    examples: ["Condition DisruptionTarget DeletionByPodGC: PodGC: node no longer exists"]

  - code: disrupted
    where: pod
    meaning: disruption
    says: was stopped by its scheduler or queue
    pattern: '^Condition (?:Disruption|Termination)Target '
    examples: ["Condition TerminationTarget StoppedByKueue: "]

  - code: pod-deadline
    where: pod
    meaning: workload
    says: ran past its deadline
    advice: Raise activeDeadlineSeconds, or find out why it was slow.
    pattern: '^(?:Status|Event) DeadlineExceeded'
    examples: ["Status DeadlineExceeded: Pod was active on the node longer than the specified deadline"]

  - code: rejected
    where: pod
    meaning: rejected
    says: was rejected by the kubelet
    pattern: '^(?:Status|Event) UnexpectedAdmissionError'
    examples: ["Status UnexpectedAdmissionError: Allocate failed"]

  - code: oom-killed
    where: pod
    meaning: workload
    says: ran out of memory (OOMKilled)
    advice: Raise the pod's memory limit, or use less.
    pattern: '^Terminated \d+ OOMKilled'
    examples: ["Terminated 137 OOMKilled: "]

  - code: found-dead
    where: pod
    meaning: found-dead
    says: was found dead when its kubelet looked again
    pattern: '^Terminated \d+ (?:Unknown|ContainerStatusUnknown):'
    examples: ["Terminated 255 Unknown: "]

  - code: image-needs-driver
    where: pod
    meaning: environment
    says: could not start, because its image needs a newer driver
    advice: Use an image for an older CUDA, or upgrade the driver.
    pattern: '^(?:Terminated \d+|Waiting|Event) \w+:.*unsatisfied condition: cuda'
    examples: ["Terminated 128 StartError: nvidia-container-cli: requirement error: unsatisfied condition: cuda>=12.8"]

  - code: gpu-runtime
    where: pod
    meaning: setup
    says: could not start, because the node's GPU runtime failed
    action: reboot
    advice: Check the driver and the container toolkit there; nvidia-smi should list every GPU.
    pattern: '^(?:Terminated \d+ (?:StartError|ContainerCannotRun)|Waiting \w+Error|Event Failed):.*(?i:nvidia-container-cli|nvml|CDI (?:spec|device))'
    examples: ["Terminated 128 StartError: OCI runtime create failed: nvidia-container-cli: initialization error: nvml error: driver not loaded"]

  - code: bad-command
    where: pod
    meaning: workload
    says: could not run its command
    advice: Correct the container's command and arguments.
    pattern:
      - '^(?:Terminated \d+|Waiting|Event) \w+:.*(?:executable file not found|exec: .*(?:no such file|permission denied|is a directory)|no command specified)'
      - '^Terminated 12[67] '
    examples: ['Terminated 128 StartError: exec: "trian": executable file not found in $PATH', "Terminated 127 Error: "]

  - code: image-pull
    where: pod
    meaning: environment
    says: cannot pull its image
    advice: Check the image's name and tag, the pull secret and the registry.
    pattern: '^Waiting (?:ErrImage\w+|ImagePullBackOff|InvalidImageName|ImageInspectError|RegistryUnavailable)|^Event (?:Failed: Failed to pull image|InspectFailed|ErrImageNeverPull)'
    examples: ['Waiting ImagePullBackOff: Back-off pulling image "a:b"']

  - code: cannot-start
    where: pod
    meaning: environment
    says: could not start its container
    advice: The runtime's message names what is missing, such as a Secret or a mount.
    pattern: '^Terminated \d+ (?:StartError|ContainerCannotRun)|^Waiting (?:CreateContainer\w*Error|RunContainerError|P\w+StartHookError)'
    examples: ['Waiting CreateContainerConfigError: secret "keys" not found']

  - code: cannot-mount
    where: pod
    meaning: environment
    says: cannot get its volumes or its network
    advice: Check the volume claims, their driver and the network plugin.
    pattern: '^Event (?:FailedMount|FailedAttachVolume|FailedCreatePodSandBox|FailedPrepareDynamicResources)'
    examples: ['Event FailedMount: MountVolume.SetUp failed for volume "data"']

  - code: probe-failed
    where: pod
    meaning: ambiguous
    says: was killed for failing its probe
    advice: Read its log to see why it stopped answering.
    pattern: '^Event Killing:.*failed (?:liveness|startup) probe'
    examples: ["Event Killing: Container main failed liveness probe, will be restarted"]

  - code: deleted
    where: pod
    meaning: stopped
    says: was deleted while it ran
    pattern: '^Event Killing:'
    examples: ["Event Killing: Stopping container main"]

  - code: job-deadline
    where: workload
    meaning: workload
    says: ran past its deadline
    advice: Raise the deadline, or find out why the job was slow.
    pattern: '^\w+ (?:DeadlineExceeded|\w*MaximumExecutionTime\w*):|active longer than specified deadline'
    examples: ["Failed DeadlineExceeded: Job was active longer than specified deadline"]

  - code: pods-not-ready
    where: workload
    meaning: timeout
    says: was evicted, because its pods did not all become ready
    pattern: '^Suspended PodsReadyTimeout'
    examples: ["Suspended PodsReadyTimeout: Exceeded the PodsReady timeout"]

  - code: preempted-job
    where: workload
    meaning: disruption
    says: was preempted
    pattern: '^Suspended Preempted|^Event (?:Stopped: Preempted|Preempted)'
    examples: ["Suspended Preempted: Preempted to accommodate a workload"]

  - code: suspended
    where: workload
    meaning: disruption
    says: was suspended
    advice: Find out who suspended it; under Kueue, its Workload says. Then resume it.
    pattern: '^Suspended '
    examples: ["Suspended JobSuspended: Job suspended"]

  - code: cannot-create-pods
    where: workload
    meaning: environment
    says: cannot create its pods
    advice: A quota or an admission rule refuses them; the message names it.
    pattern: '^Event FailedCreate\w*:'
    examples: ["Event FailedCreate: Error creating: pods is forbidden: exceeded quota"]

  - code: job-failed
    where: workload
    meaning: exit
    says: failed
    pattern: '^Failed |^Event (?:BackoffLimitExceeded|PodFailurePolicy|FailedIndexes|MaxFailedIndexesExceeded|RestartJobSet\w+|RecreateGroup\w*):'
    examples: ["Failed BackoffLimitExceeded: Job has reached the specified backoff limit"]

  - code: not-ready
    where: node
    meaning: down
    says: The node is not Ready
    pattern: '^Event \S* NodeNotReady|^Finding (?:.*\()?Ready=(?:False|Unknown)'
    examples: ["Event Normal NodeNotReady: Node a status is now: NodeNotReady", "Finding Ready=Unknown NodeStatusUnknown"]
    counterexamples: ["Finding AcceleratedHardwareReady=False NvidiaDoubleBitError"]

  - code: ready
    where: node
    meaning: return
    says: The node became Ready
    pattern: '^Event \S* NodeReady:'
    examples: ["Event Normal NodeReady: Node a status is now: NodeReady"]

  - code: rebooted
    where: node
    meaning: reboot
    says: The node rebooted
    pattern: '^Event \S* Rebooted:'
    examples: ["Event Warning Rebooted: Node a has been rebooted, boot id: 1"]

  - code: link-flapping
    where: node
    meaning: fault
    says: An InfiniBand link is flapping
    widespread: network
    pattern: '^Finding IBLinkFlapping=True|^Event .*condition IBLinkFlapping is now: True'
    examples: ["Finding IBLinkFlapping=True"]

  - code: rdma-check
    where: node
    meaning: fault
    says: An RDMA link has failed its check
    widespread: network
    pattern:
      - '^Finding (?:RdmaLink|RdmaLinkFlapping|RdmaWpaAuth|RdmaVfCounters|IbDev|IBLinkDown)=True'
      - '^Event .*condition (?:RdmaLink|RdmaLinkFlapping|RdmaWpaAuth|RdmaVfCounters|IbDev|IBLinkDown) is now: True'
    examples: ["Finding RdmaLink=True RdmaLinkHasIssues"]
    counterexamples: ["Finding RdmaLink=Unknown RdmaLinkHasNoIssues"]

  # node-problem-detector's event outlives the condition, which a reboot clears.
  - code: node-problem
    where: node
    meaning: fault
    says: The node reported a fatal problem
    pattern:
      - '^Event \S* (?:KernelOops|MemoryReadError|CperHardwareErrorFatal):'
      - '^Event .*condition (?:KernelDeadlock|Read[oO]nly\w*File[sS]ystem|XfsShutdown|CperHardwareErrorFatal|GPUMissing|NVLinkStatusInactive) is now: True'
      - '^Event .*condition (?:Gpu(?:Count|Ecc|Bus|RowRemap|Nvlink)|AMDGPU(?:Problem|Unhealthy|HBMError|Xgmi)|NeuronHealth) is now: True'
    examples: ["Event Warning DockerHung: Node condition KernelDeadlock is now: True, reason: DockerHung"]

  - code: node-out-of-memory
    where: node
    meaning: note
    says: The kernel killed a process for memory
    pattern: '^Event \S* (?:OOMKilling|SystemOOM):'
    examples: ["Event Warning SystemOOM: System OOM encountered, victim process: python"]

  - code: quarantine-drain
    where: node
    meaning: repair
    says: NVSentinel drained it for a fault
    pattern: '^Event NodeDraining '
    examples: ["Event NodeDraining AwaitingPodCompletion: Waiting for following pods to finish"]

  - code: removal
    where: node
    meaning: notice
    says: An autoscaler is removing it
    pattern:
      - '^Taint (?:karpenter\.sh/disrupt(?:ed|ion)|ToBeDeletedByClusterAutoscaler)='
      - '^Event \S* (?:DisruptionTerminating|ScaleDown):'
    examples: ["Taint karpenter.sh/disruption=disrupting", "Event Normal DisruptionTerminating: Disrupting Node: Drifted"]

  - code: cloud-notice
    where: node
    meaning: notice
    says: The cloud announced that it would stop the machine
    pattern: '^Event \S* (?:SpotInterrupt\w+|ScheduledEvent|(?:Reboot|Redeploy|Terminate|Preempt)Scheduled|ASGLifecycle|Instance(?:Stopping|Terminating|Unhealthy)|TerminatingOnInterruption):'
    examples: ["Event Warning SpotInterrupted: Spot interruption warning was triggered"]

  - code: planned-reboot
    where: node
    meaning: notice
    says: A reboot was planned
    pattern: '^Annotation weave\.works/kured-(?:reboot-in-progress|most-recent-reboot-needed)=|^Event \S* Shutdown: Shutdown manager detected shutdown event'
    examples: ["Annotation weave.works/kured-reboot-in-progress=2026-01-05T02:10:00Z"]

  - code: node-deleted
    where: node
    meaning: gone
    says: Its Node was deleted
    pattern: '^Event \S* (?:RemovingNode|DeletingNode):'
    examples: ["Event Normal DeletingNode: Deleting node a because it does not exist in the cloud provider"]

  # Left out of the timeline. The journal tells of our own actions better than their events do.
  - code: routine
    where: node
    meaning: progress
    says: Routine
    pattern: '^Event \S* (?:RegisteredNode|NodeHas(?:Sufficient|No)\w+|NodeAllocatableEnforced|Opskit\w+|DisruptionBlocked|Unconsolidatable):'
    examples: ["Event Normal NodeHasSufficientMemory: Node a status is now: NodeHasSufficientMemory"]

# Marks that other controllers leave on a node. `busy` values block an action; others are a note.
# A mark with no `values` matches whatever its value.
- {actor: NVSentinel is repairing it, key: dgxc.nvidia.com/nvsentinel-state, busy: true,
   values: [draining, remediating]}
- {actor: NVSentinel has drained it, key: dgxc.nvidia.com/nvsentinel-state, busy: true,
   values: [drain-succeeded],
   advice: "It repairs it next, unless its fault-remediation is off: then it is yours to repair."}
- {actor: NVSentinel has quarantined it, key: dgxc.nvidia.com/nvsentinel-state,
   values: [quarantined, drain-failed, remediation-failed, remediation-succeeded]}
- {actor: NVSentinel has quarantined it, key: quarantineHealthEvent}
- {actor: medik8s is draining it, key: medik8s.io/drain, busy: true}
- {actor: kured is rebooting it, key: weave.works/kured-reboot-in-progress, busy: true}
- {actor: kured wants to reboot it, key: weave.works/kured-most-recent-reboot-needed}
- {actor: draino has cordoned it, key: draino.planet.com/conditions, busy: true}
- {actor: The Cluster Autoscaler is removing it, key: ToBeDeletedByClusterAutoscaler, busy: true}
- {actor: The Cluster Autoscaler may remove it, key: DeletionCandidateOfClusterAutoscaler}
- {actor: The GPU Operator is upgrading its driver, key: nvidia.com/gpu-driver-upgrade-state, busy: true,
   values: [cordon-required, wait-for-jobs-required, pod-deletion-required, drain-required,
     node-maintenance-required, post-maintenance-required, pod-restart-required,
     validation-required, uncordon-required]}
- {actor: A driver upgrade is queued or has failed, key: nvidia.com/gpu-driver-upgrade-state,
   values: [upgrade-required, upgrade-failed]}
- {actor: AMD's GPU Operator has begun to repair it, key: amd-gpu-unhealthy}
- {actor: Slinky has cordoned it, key: nodeset.slinky.slurm.net/node-cordon-reason}
- {actor: Someone has declared it out of service, key: node.kubernetes.io/out-of-service}
- {actor: GKE is maintaining it, key: cloud.google.com/active-node-maintenance, busy: true}
- {actor: GKE is about to stop it, key: cloud.google.com/impending-node-termination, busy: true}
- {actor: GKE is replacing it, key: cloud.google.com/report-and-replace-status, busy: true}
- {actor: AWS has scheduled maintenance, key: aws-node-termination-handler/scheduled-maintenance}
- {actor: AWS is reclaiming it, key: aws-node-termination-handler/spot-itn, busy: true}
- {actor: Its Auto Scaling group is removing it, busy: true,
   key: aws-node-termination-handler/asg-lifecycle-termination}
- {actor: HyperPod is repairing it, key: sagemaker.amazonaws.com/node-health-status, busy: true,
   values: [UnschedulablePendingReboot, UnschedulablePendingReplacement]}

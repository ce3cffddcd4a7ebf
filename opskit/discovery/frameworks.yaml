# How each framework marks its pods, outermost first: the first match names the job, and later
# matches become aliases and fill in what it leaves out. A site adds its own under [[jobs]].
- framework: NVCRE
  name: [nvcre.nvidia.com/job]
- framework: Run:ai
  name: [workloadName]
  uid: [run.ai/workload-id]
- framework: Argo
  name: [workflows.argoproj.io/workflow]
  owner: [Workflow.argoproj.io]
  role: [workflows.argoproj.io/node-name]
  rank: none
- framework: JobSet  # A TrainJob's pods are those of its JobSet, which has the same name.
  name: [jobset.sigs.k8s.io/jobset-name]
  uid: [jobset.sigs.k8s.io/jobset-uid]
  attempt: [jobset.sigs.k8s.io/restart-attempt]
  restarts: [jobset.sigs.k8s.io/restart-attempt]
  role: [jobset.sigs.k8s.io/replicatedjob-name]
  replica: [jobset.sigs.k8s.io/job-index]
  index: [batch.kubernetes.io/job-completion-index]
- framework: MPIJob
  name: [training.kubeflow.org/job-name]
  marker:
    - training.kubeflow.org/operator-name=mpi-operator
    - training.kubeflow.org/operator-name=mpijob-controller
    - training.kubeflow.org/job-role=launcher
    - training.kubeflow.org/job-role=worker
    - training.kubeflow.org/replica-type=launcher
  owner: [MPIJob.kubeflow.org]
  role: [training.kubeflow.org/replica-type, training.kubeflow.org/job-role]
  index: [training.kubeflow.org/replica-index]
- framework: PyTorchJob
  name: [training.kubeflow.org/job-name]
  owner: [PyTorchJob.kubeflow.org]
  role: [training.kubeflow.org/replica-type]
  index: [training.kubeflow.org/replica-index]
  rank: after-master
- framework: Ray
  name: [ray.io/originated-from-cr-name, ray.io/cluster]
  owner: [RayCluster.ray.io]
  role: [ray.io/node-type]
  index: [ray.io/worker-group-replica-index]
  rank: none
- framework: LeaderWorkerSet
  name: [leaderworkerset.sigs.k8s.io/name]
  group: [leaderworkerset.sigs.k8s.io/group-index]
  attempt: [leaderworkerset.sigs.k8s.io/template-revision-hash]
  index: [leaderworkerset.sigs.k8s.io/worker-index]
  size: [leaderworkerset.sigs.k8s.io/size]
- framework: Spark
  name: [sparkoperator.k8s.io/app-name, spark-app-selector]
  attempt: [sparkoperator.k8s.io/submission-id]
  role: [spark-role]
  index: [spark-exec-id]
  rank: none
- framework: Volcano
  name: [volcano.sh/job-name]
  owner: [Job.batch.volcano.sh]
  attempt: [volcano.sh/job-retry-count, volcano.sh/job-version]
  restarts: [volcano.sh/job-retry-count]
  role: [volcano.sh/task-spec]
  index: [volcano.sh/task-index]
  rank: after-master
- framework: Job
  name: [batch.kubernetes.io/job-name, job-name]
  owner: [Job.batch]
  uid: [batch.kubernetes.io/controller-uid, controller-uid]
  attempt: [batch.kubernetes.io/job-index-failure-count]
  index: [batch.kubernetes.io/job-completion-index]
- framework: Kueue
  name: [kueue.x-k8s.io/pod-group-name]
  role: [kueue.x-k8s.io/podset]
  index: [kueue.x-k8s.io/pod-group-pod-index]
  size: [kueue.x-k8s.io/pod-group-total-count]
- framework: KAI
  name: [pod-group-name]
  role: [kai.scheduler/subgroup-name]
- framework: Slurm
  name: [scheduler.slinky.slurm.net/slurm-jobid]
- framework: Koordinator gang
  name:
    - gang.scheduling.koordinator.sh/name
    - pod-group.scheduling.sigs.k8s.io/name
    - pod-group.scheduling.sigs.k8s.io

# "failed" means that the machine is at fault. A dead monitor, pressure, an application's XID or a
# provider's notice is a "warning", and a plain cordon is nothing at all.
version: 1
rules:
  - name: not-ready
    reason: NodeNotReady
    message: The node is not Ready
    action: reboot
    expression: node.status.conditions.exists(c, has(c.type) && c.type == 'Ready' && c.status != 'True')
    examples:
      match: [{status: {conditions: [{type: Ready, status: Unknown}]}}]
      no_match: [{spec: {unschedulable: true}, status: {conditions: [{type: Ready, status: "True"}]}}]

  - name: no-status
    severity: warning
    reason: NodeStatusMissing
    message: The node has not reported whether it is Ready
    action: none
    expression: "!node.status.conditions.exists(c, has(c.type) && c.type == 'Ready')"

  - name: pressure
    severity: warning
    reason: NodePressure
    message: The node is short of a resource, or a system service is struggling
    action: none
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.type in [
        'MemoryPressure', 'DiskPressure', 'PIDPressure', 'NetworkUnavailable', 'NTPProblem',
        'FrequentUnregisterNetDevice', 'FrequentKubeletRestart', 'FrequentContainerdRestart',
        'FrequentDockerRestart', 'KubeProxyUnhealthy', 'ResourceExhausted',
        'StoragePressureRootFileSystem', 'GPUClockThrottling'] && c.status == 'True')

  - name: node-problem
    reason: NodeProblem
    message: The kernel, a file system or the container runtime is broken
    action: reboot
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.type in [
        'KernelDeadlock', 'ReadonlyFilesystem', 'ReadOnlyRootFileSystem', 'XfsShutdown',
        'CorruptDockerOverlay2', 'FilesystemCorruptionProblem', 'KubeletUnhealthy',
        'KubeletProblem', 'ContainerRuntimeUnhealthy', 'ContainerRuntimeProblem']
        && c.status == 'True')

  - name: hardware-problem
    reason: HardwareProblem
    message: The machine reports a fatal hardware error
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.type in [
        'CperHardwareErrorFatal', 'DiskBadBlock', 'NebiusGPUError', 'NebiusBootDiskIOError']
        && c.status == 'True')

  # NVSentinel's checks are an open set, told by their reason. True means faulty.
  - name: nvsentinel
    reason: NVSentinelFault
    message: NVSentinel reports a fault
    action: by-xid
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.status == 'True'
        && (!c.type.matches('^(GpuDcgm.*|DCGMError|CSPMaintenance)$')
          || c.type == 'GpuDcgmUnresponsive' && has(c.message) && c.message.matches('Action=RESTART_'))
        && (c.type.matches('^(Gpu.*Watch|GpuXidError|SysLogs.*|NVSwitch(FatalError|Down)|RepeatedXID.*)$')
          || has(c.reason) && c.reason.endsWith('IsNotHealthy')))
    examples:
      match: [{status: {conditions: [{type: NewCheck, status: "True", reason: NewCheckIsNotHealthy}]}}]
      no_match:
        - {status: {conditions: [{type: GpuMemWatch, status: "False", reason: GpuMemWatchIsHealthy}]}}
        - {status: {conditions: [{type: DCGMError, status: "True", reason: DCGMErrorIsNotHealthy}]}}

  # AMD's taint: ROCm/gpu-operator, docs/autoremediation.
  - name: gpu-taint
    reason: GpuTaint
    message: A health monitor has tainted the node
    expression: >-
      node.spec.taints.exists(t, t.key in [
        'nvidia.com/gpu-xid-error', 'nvidia.com/gpu-nvlink-error', 'nvidia.com/syslog-xid-error',
        'nvidia.com/gpu-error', 'nvidia.com/gpu-unhealthy', 'gpu.health/error']
        || t.key == 'amd-gpu-unhealthy'
          && !(has(t.value) && t.value == 'AMDGPUGeneralApplicationFault'))
      || 'gpud.nvidia.com/unhealthy' in node.metadata.labels
        && node.metadata.labels['gpud.nvidia.com/unhealthy'] != 'false'
    examples:
      no_match: [{spec: {taints: [{key: nvidia.com/gpu, effect: NoSchedule}]}}]

  # EKS has the opposite polarity: False means faulty. Its reason is that of the last entry alone.
  - name: eks
    reason: EksNodeFault
    message: The EKS node monitor reports a fault
    action: by-xid
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.type in [
        'AcceleratedHardwareReady', 'KernelReady', 'NetworkingReady', 'StorageReady',
        'ContainerRuntimeReady'] && c.status == 'False'
        && (!(has(c.reason) && c.reason.matches('^DCGMError$|Warning$'))
          || has(c.message) && c.message.contains('; ')))
    examples:
      match: [{status: {conditions: [{type: KernelReady, status: "False"}]}}]
      no_match: [{status: {conditions: [{type: AcceleratedHardwareReady, status: "True"}]}}]

  # GKE's device plugin, and Google's health check agent, which also covers InfiniBand links.
  - name: gke
    reason: GkeGpuFault
    message: GKE reports a GPU fault
    action: by-xid
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.status == 'True'
        && (c.type == 'XidCriticalError' || c.type == 'GPUUnhealthy'
          && !('cloud.google.com/health-check-status' in node.metadata.labels
            && node.metadata.labels['cloud.google.com/health-check-status'].matches('(?i)^(info|warning)$'))))

  # AKS's manual, "GPU health monitoring". The last three are only named in Microsoft's source,
  # and are taken to have node-problem-detector's polarity.
  - name: aks
    reason: AksGpuFault
    message: AKS reports a GPU or fabric fault
    action: by-xid
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.type in [
        'GPUMissing', 'XIDErrors', 'GPUXIDErrors', 'NVLinkStatusInactive', 'IBLinkFlapping',
        'UnhealthyNvidiaDevicePlugin',
        'XIDError', 'NVLinkDown', 'IBLinkDown'] && c.status == 'True')

  # True means faulty in all of these, NeuronHealth too. The names are common words, so a reason
  # that says all is well wins. The lists, in order:
  #   Oracle: oracle-quickstart/oci-hpc-oke, its node-problem-detector guide and its add-on's.
  #   Azure:  Azure/azurehpc, aks_npd_draino. It also has GpuCount, GpuEcc and GpuXid.
  #   AMD:    ROCm/gpu-operator, docs/npd and the default ConfigMap of its remediation.
  #   Neuron: the node-problem-detector of AWS's Neuron Helm chart.
  - name: vendor-check
    reason: VendorCheckFailed
    message: A health check failed
    action: by-xid
    expression: >-
      node.status.conditions.exists(c, has(c.type) && c.status == 'True' && (
        c.type in [
          'GpuCount', 'GpuEcc', 'GpuRowRemap', 'GpuBus', 'GpuPcie', 'GpuFabricMgr', 'GpuBadPages',
          'GpuXid', 'GpuImex', 'NvlinkSpeed', 'DcgmiHealth', 'Rocminfo',
          'RdmaLink', 'RdmaLinkFlapping', 'RdmaWpaAuth', 'RdmaVfCounters',
          'oci.oraclecloud.com/GpuHealthMonitoringFaultDetected']
        || c.type in ['GpuNvlink', 'IbDev']
        || c.type in [
          'AMDGPUProblem', 'AMDGPUUnhealthy', 'AMDGPUKernelCrash', 'AMDGPUBootFailed', 'AMDGPUXgmi',
          'AMDGPUWafl', 'AMDGPUHBMError', 'AMDGPUOnDieEcc', 'AMDGPUEndToEndCrc', 'AMDGPUHwsHang',
          'AMDGPUBadPageRetirementThreshold', 'AMDGPUDeviceInternalError', 'AMDGPUPcieAer',
          'AMDGPUPcieLinkSpeedNotCorrect', 'AMDGPUPcieLinkWidthNotCorrect', 'AMDGPUHplFailure',
          'AMDGPUWatchdogTimeoutWdt', 'AMDGPUHardwareAssertionHwa', 'AMDGPUAccuracyCheckFailureAcf',
          'AMDGPUProgramFaultDueToHardwareError']
        || c.type == 'NeuronHealth')
        && !(has(c.reason) && c.reason.matches('(HasNoIssues|HasNoError|Good|IsUp)$')))
    examples:
      match: [{status: {conditions: [{type: NeuronHealth, status: "True"}]}}]
      no_match: [{status: {conditions: [{type: GpuCount, status: "True", reason: GpuCountGood}]}}]

  # The lists are Oracle's, Azure's and AMD's checks of settings, of speed and of the application.
  - name: gpu-advisory
    severity: warning
    reason: GpuAdvisory
    message: A GPU monitor has a warning
    action: none
    expression: >-
      node.status.conditions.exists(c, has(c.type) && (
        c.type == 'AcceleratedHardwareReady' && c.status == 'False'
          && has(c.reason) && c.reason.endsWith('Warning')
        || c.type == 'GPUUnhealthy' && c.status == 'True'
          && 'cloud.google.com/health-check-status' in node.metadata.labels
          && node.metadata.labels['cloud.google.com/health-check-status'].matches('(?i)^(info|warning)$')
        || c.status == 'Unknown' && (c.type.startsWith('Rdma') || c.type == 'IbDev')
        || c.status == 'True' && (
          c.type in [
            'RdmaRttcc', 'RdmaVfRoutes', 'RdmaOvsMtu', 'RdmaGidIndex', 'RdmaOcaPlugins',
            'IpAddress', 'OcaVersion', 'CpuProfile', 'NodeHasPcieErrors']
          || c.type in ['GpuVbios', 'GpuThrottle']
          || c.type in [
            'AMDGPUThrottle', 'AMDGPUGemmPerformance', 'AMDGPUPcieBandwidthPerformance',
            'AMDGPUXgmiBandwidthPerformance', 'AMDGPUHbmBandwidthPerformance',
            'AMDGPUGeneralApplicationFault'])))

  # Oracle's add-on is not down where it is not configured. That node is not monitored.
  - name: monitor-down
    severity: warning
    reason: MonitorDown
    message: GPU monitoring is down, so GPU health is unknown
    action: none
    expression: >-
      node.status.conditions.exists(c, has(c.type) && (
        c.type.matches('^(GpuDcgm.*|DCGMError)$') && c.status == 'True'
        || c.type == 'AcceleratedHardwareReady' && c.status == 'False'
          && has(c.reason) && c.reason == 'DCGMError'
        || c.type == 'UnhealthyNvidiaDCGMServices' && c.status == 'True'
        || (c.type == 'oci.oraclecloud.com/GpuHealthMonitoringUnavailable' && c.status == 'True'
            || c.type.startsWith('oci.oraclecloud.com/Gpu') && c.status == 'Unknown')
          && !node.status.conditions.exists(o, has(o.type) && has(o.status) && o.status == 'False'
            && o.type == 'oci.oraclecloud.com/GpuHealthMonitoringConfigured')
        || c.status == 'Unknown' && (
          c.type.matches('^(Gpu|GPU|AMDGPU|SysLogs|XIDError)')
          || c.type in [
            'AcceleratedHardwareReady', 'NeuronHealth', 'DcgmiHealth', 'NvlinkSpeed', 'Rocminfo'])))

  # Per resource name, so it holds for whole cards, MIG profiles and time-sliced replicas alike.
  # It is all that the device plugins of TPUs and of Gaudi report.
  - name: gpus-unhealthy
    reason: GpuUnhealthy
    message: Fewer GPUs are allocatable than are installed
    action: reboot
    expression: >-
      node.status.capacity.exists(r,
        r in node.status.allocatable && node.status.allocatable[r] != node.status.capacity[r]
        && (r in [
          'nvidia.com/gpu', 'nvidia.com/gpu.shared', 'amd.com/gpu', 'volcano.sh/vgpu-number',
          'aws.amazon.com/neuron', 'aws.amazon.com/neuroncore', 'aws.amazon.com/neurondevice',
          'google.com/tpu', 'habana.ai/gaudi']
          || r.startsWith('nvidia.com/mig-') || r.startsWith('amd.com/') && r.contains('px_nps')))
    examples:
      match: [{status: {capacity: {nvidia.com/mig-1g.10gb: "7"}, allocatable: {nvidia.com/mig-1g.10gb: "6"}}}]
      no_match: [{status: {capacity: {cpu: "8"}, allocatable: {cpu: "7"}}}]

  - name: maintenance
    severity: warning
    reason: CloudMaintenance
    message: The cloud provider has announced maintenance or an interruption
    action: none
    expression: >-
      node.status.conditions.exists(c, has(c.type)
        && c.type in ['CSPMaintenance', 'VMEventScheduled'] && c.status == 'True')
      || node.spec.taints.exists(t, t.key.startsWith('aws-node-termination-handler/') || t.key in [
        'cloud.google.com/impending-node-termination', 'cloud.google.com/maintenance-window-started'])
      || 'cloud.google.com/scheduled-maintenance-time' in node.metadata.labels
      || 'cloud.google.com/active-node-maintenance' in node.metadata.labels

# The kernel's log. The process that a line names may be a bystander, such as nvidia-smi.
version: 1
signatures:
  # Where a signature captures `xid`, its meaning comes from that code's entry in xids.yaml.
  - code: xid
    where: kernel
    meaning: fault
    says: Xid
    pattern:
      - 'NVRM: Xid \((?:PCI:)?(?P<gpu>[0-9a-fA-F:.]+)[^)]*\): 45,.*caused by previous Xid (?P<xid>\d+)'
      - 'NVRM: Xid \((?:PCI:)?(?P<gpu>[0-9a-fA-F:.]+)[^)]*\): (?P<xid>\d+)'
    examples:
      - "[812.5] NVRM: Xid (PCI:0000:1b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
      - "NVRM: Xid (PCI:0000:1b:00 GPU-I:03): 45, pid=7, name=python, Ch 08 caused by previous Xid 48"

  - code: off-the-bus
    where: kernel
    meaning: fault
    says: A GPU fell off the bus
    action: reboot
    pattern: 'fallen off the bus'
    examples: ["NVRM: fallen off the bus and is not responding to commands."]

  - code: gpu-init-failed
    where: kernel
    meaning: fault
    says: The driver could not start a GPU
    action: reboot
    pattern: 'NVRM: .*(?:RmInitAdapter failed|rm_init_adapter failed)|amdgpu.*(?:GPU reset.*failed|uncorrectable hardware error)'
    examples: ["NVRM: GPU 0000:1b:00.0: RmInitAdapter failed! (0x62:0x40:1859)"]

  - code: sxid-fatal
    where: kernel
    meaning: fault
    says: A fatal NVSwitch error (SXid)
    action: reboot
    pattern: 'SXid \(PCI:[^)]*\): \d+, (?:Fatal|Severity 1)'
    examples: ["nvidia-nvswitch2: SXid (PCI:0000:c5:00.0): 20034, Fatal, Link 30 LTSSM Fault Up"]

  - code: sxid
    where: kernel
    meaning: note
    says: An NVSwitch warning (SXid)
    pattern: 'SXid \(PCI:[^)]*\): \d+, Non-fatal'
    examples: ["nvidia-nvswitch2: SXid (PCI:0000:c5:00.0): 12028, Non-fatal, Link 32 egress error"]

  - code: pcie-fatal
    where: kernel
    meaning: fault
    says: A fatal PCIe error
    action: inspect
    pattern: '(?:AER: (?:Multiple )?|severity=)Uncorrect(?:ed|able) \(Fatal\)'
    examples: ["pcieport 0000:40:01.1: AER: Uncorrected (Fatal) error received: 0000:41:00.0"]

  - code: pcie-error
    where: kernel
    meaning: ambiguous
    says: An uncorrected PCIe error that was not fatal
    pattern: '(?:AER: (?:Multiple )?|severity=)Uncorrect(?:ed|able) \(Non-Fatal\)'
    examples: ["nvidia 0000:41:00.0: PCIe Bus Error: severity=Uncorrectable (Non-Fatal), type=Transaction Layer"]

  - code: memory-uncorrected
    where: kernel
    meaning: fault
    says: An uncorrected error in the host's memory or processor
    action: inspect
    pattern: 'EDAC .*: \d+ UE |Uncorrected hardware memory error|due to hardware memory corruption|Hardware Error\]: event severity: fatal|Kernel panic - not syncing'
    examples: ["EDAC MC1: 1 UE memory scrubbing error on CPU_SrcID#0_MC#1_Chan#0_DIMM#0"]

  - code: corrected
    where: kernel
    meaning: note
    says: A hardware error that was corrected
    pattern: 'AER: (?:Multiple )?Correct(?:ed|able) error|EDAC .*: \d+ CE '
    examples: ["pcieport 0000:40:01.1: AER: Corrected error received: 0000:41:00.0"]

  - code: nic-fatal
    where: kernel
    meaning: fault
    says: A network adapter failed
    action: reboot
    widespread: network
    pattern: "mlx5_core .*(?:device's health compromised|Fatal error \\d+ detected)"
    examples: ["mlx5_core 0000:5e:00.0: poll_health:819: device's health compromised - reached miss count"]

  - code: nic-link-down
    where: kernel
    meaning: link
    says: A network port went down
    action: inspect
    widespread: network
    pattern: 'mlx5_core (?P<port>[0-9a-f:]+\.\d)?.*(?:Link down|Port module event.*(?:Cable unplugged|Cable error))'
    examples: ["mlx5_core 0000:5e:00.0 ens1np0: Link down", "mlx5_core 0000:5e:00.0: Port module event: module 0, Cable unplugged"]
    counterexamples: ["mlx5_core 0000:5e:00.0: Port module event: module 0, Cable plugged"]

  - code: nic-link-up
    where: kernel
    meaning: link-up
    says: A network port came back
    pattern: 'mlx5_core (?P<port>[0-9a-f:]+\.\d)?.*Link up'
    examples: ["mlx5_core 0000:5e:00.0 ens1np0: Link up"]

  - code: cgroup-oom
    where: kernel
    meaning: workload
    says: A process was killed at its pod's memory limit
    advice: Raise the pod's memory limit, or use less.
    pattern: 'Memory cgroup out of memory'
    examples: ["Memory cgroup out of memory: Killed process 4411 (python3) total-vm:91000000kB"]

  - code: node-oom
    where: kernel
    meaning: environment
    says: The node itself ran out of memory
    advice: Set memory limits that add up to less than the node has.
    pattern: 'Out of memory: Kill'
    examples: ["Out of memory: Killed process 4411 (python3) total-vm:91000000kB"]

  - code: file-server
    where: kernel
    meaning: environment
    says: A file server stopped answering
    advice: Check the file server and the network to it.
    pattern: 'nfs: server \S+ not responding|LustreError: .*was evicted|Lustre: .*Connection to \S+ .*was lost'
    examples: ["nfs: server filer not responding, still trying"]

  - code: volume-failed
    where: kernel
    meaning: environment
    says: A network volume failed
    advice: Check the storage system and the network to it.
    pattern: '\((?:rbd|nbd|drbd)\d\w*\): Remounting filesystem read-only'
    examples: ["EXT4-fs (rbd0): Remounting filesystem read-only"]

  - code: disk-failed
    where: kernel
    meaning: fault
    says: A local disk failed
    action: inspect
    pattern: 'nvme\d+: controller is down|Remounting filesystem read-only|critical medium error, dev'
    examples: ["nvme nvme2: controller is down; will reset: CSTS=0xffffffff"]

  - code: kernel-trouble
    where: kernel
    meaning: note
    says: The kernel reports a stall
    pattern: 'BUG: soft lockup|blocked for more than \d+ seconds'
    examples: ["watchdog: BUG: soft lockup - CPU#12 stuck for 26s! [python:881]"]

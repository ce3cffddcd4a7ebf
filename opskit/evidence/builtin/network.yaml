# NCCL, Gloo, InfiniBand and EFA, in a job's own log. A line that names a peer only says that the
# peer stopped answering. NCCL gives the address of its control socket, which is a pod's or a node's.
version: 1
signatures:
  - code: ib-port-down
    meaning: link
    says: An InfiniBand port went down
    action: inspect
    widespread: network
    pattern: '(?i)(?:(?P<port>\w+:\d+) )?Got (?:non-fatal )?async (?:error )?event ?(?:on \S+)?: port error'
    examples:
      - "h:7:90 [0] NCCL WARN NET/IB : mlx5_3:1 Got non-fatal async event: port error"
      - "NCCL WARN NET/IB : Got async event : port error"

  - code: ib-port-up
    meaning: link-up
    says: An InfiniBand port came back
    pattern: '(?i)(?:(?P<port>\w+:\d+) Got (?:non-fatal )?)?async (?:error )?event ?: port active'
    examples: ["NCCL WARN NET/IB : mlx5_3:1 Got non-fatal async event: port active"]

  - code: ib-queue-fatal
    meaning: ambiguous
    says: A fatal event on an InfiniBand queue, which software can cause
    only_first: true
    pattern: 'async fatal event on (?:QP|CQ|SRQ)'
    examples: ["NCCL WARN NET/IB : mlx5_0:1 async fatal event on QP (0x7f00): local access violation"]

  - code: ib-adapter-fatal
    meaning: fault
    says: The InfiniBand adapter failed
    action: reboot
    widespread: network
    pattern: 'async fatal event ?:|async event ?: local catastrophic error'
    examples: ["NCCL WARN NET/IB : mlx5_0:1 async fatal event: local catastrophic error"]

  - code: ib-protection
    meaning: environment
    says: An RDMA protection error, as when PCI ACS breaks GPUDirect
    advice: Turn off PCI ACS on the nodes, or try NCCL_NET_GDR_LEVEL=0 to confirm it.
    only_first: true
    pattern: 'Got completion.* with (?:error |status=)(?:4\b|IBV_WC_LOC_PROT_ERR)'
    examples: ["NET/IB: Got completion from peer 10.1.0.4<5000> with status=IBV_WC_LOC_PROT_ERR(4)"]

  - code: ib-retries
    meaning: fabric
    says: A peer gave no answer over InfiniBand
    advice: Compare the port counters (link_downed) at both ends, and see whether that peer had already died.
    pattern:
      - 'Got completion from peer {peer}.* with (?:error |status=)(?:12\b|IBV_WC_RETRY_EXC_ERR)'
      - '(?i)Got completion.* with (?:error |status=)(?:12\b|IBV_WC_RETRY_EXC_ERR)'
    examples:
      - "NCCL WARN NET/IB : Got completion from peer 10.1.0.4<41000> with error 12, opcode 0"
      - "NET/IB: Got completion from peer fe80::7%ib0<41000> with status=12 opcode=0"
      - "NET/IB: Got completion from peer trainer-3<41000> with status=IBV_WC_RETRY_EXC_ERR(12)"
      - "NCCL WARN NET/IB : Got completion with error 12, opcode 0"

  - code: ib-completion
    meaning: peer
    says: An InfiniBand transfer failed, usually after an earlier error
    pattern: '(?i)Got completion.* with (?:error |status=)'
    examples: ["NCCL WARN NET/IB : Got completion from peer 10.1.0.4<41000> with error 5, opcode 0"]

  - code: memlock
    meaning: environment
    says: RDMA memory could not be registered
    advice: Raise the container's memlock limit, or give it IPC_LOCK.
    pattern: '(?:ibv_(?:reg_\w*mr\w*|create_[cq][pq])|Unable to register memory).*(?:Cannot allocate memory|Bad address|Invalid argument)|Call to ibv_(?:reg_mr|create_[cq][pq])\w* failed'
    examples: ["NCCL WARN Call to ibv_reg_mr_iova2 failed with error Cannot allocate memory"]

  - code: rdma-setup
    meaning: environment
    says: An RDMA queue could not be connected
    advice: Check NCCL_IB_HCA and NCCL_IB_GID_INDEX, and that the pods have the RDMA network.
    pattern: 'Call to ibv_modify_qp failed'
    examples: ["NCCL WARN Call to ibv_modify_qp failed with 19 No such device"]

  - code: efa-never-answered
    meaning: environment
    says: An EFA peer has never answered
    advice: The security group must allow all traffic to and from itself.
    pattern: '(?i)Unreachable remote \(never received a response\)|Unresponsive receiver \(reachable by EFA device but handshake failed\)'
    examples: ["NET/OFI Request 0x7f completed with error. RC: 113. Error: 15 (Unreachable remote (never received a response))"]

  - code: efa-unresponsive
    meaning: fabric
    at_start: environment
    says: A peer gave no answer over EFA
    advice: At start-up, check that the security group allows all traffic to and from itself. Later, the peer died or its hardware did.
    pattern:
      - '(?i)unresponsive receiver.*Peer host id: (?P<peer>i-[0-9a-f]+)'
      - '(?i)unresponsive receiver'
    examples: ["NET/OFI Request 0x7f completed with error. RC: 5. Error: Unresponsive receiver. Peer host id: i-0abc"]

  - code: efa-error
    meaning: peer
    says: An EFA transfer failed
    pattern:
      - '(?:NET/OFI|libfabric).*Peer host id: (?P<peer>i-[0-9a-f]+)'
      - 'NET/OFI .*completed with error'
    examples: ["NCCL WARN NET/OFI Request 0x7f completed with error. RC: 5. Error: 7 (Invalid address)"]

  - code: wrong-interface
    meaning: environment
    says: Ranks gave each other an address that only works locally
    advice: Set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to the pod network's interface.
    only_first: true
    pattern:
      - '(?:[Cc]onnect(?: to)?|connect .*remote=) ?\[?(?:127\.[\d.]+|172\.17\.0\.1|169\.254\.[\d.]+|::1)\]?[<:]\d+>?.*(?:failed|refused|timed out|unreachable|route)'
      - '(?:refused|unreachable|timed out), remote=\[(?:127\.[\d.]+|::1)\]'
      - 'Unable to find address for|no socket interface found|Unable to find interface for'
    examples:
      - "NCCL WARN socketStartConnect: Connect to 172.17.0.1<45011> failed : Connection refused"
      - "RuntimeError: [enforce fail at tcp/device.cc:83] ifa != nullptr. Unable to find address for: eth9"
    counterexamples: ["NCCL WARN Connect to 10.1.0.4<45011> failed : Connection refused"]

  - code: duplicate-gpu
    meaning: environment
    says: Two ranks use the same GPU
    advice: Start one process for each GPU, and set each one's device from its local rank.
    pattern: 'Multiple Ranks are using the same GPU|Duplicate GPU detected'
    examples: ["NCCL WARN Duplicate GPU detected : rank 1 and rank 0 both on CUDA device 1000"]

  - code: ranks-disagree
    meaning: workload
    says: Ranks disagree on the size or kind of a collective
    advice: Check that every rank runs the same code, with the same shapes and NCCL settings.
    only_first: true
    pattern: '(?i)message truncated ?: receiv|op\.preamble\.length <= op\.nbytes|Detected mismatch between collectives|collective mismatch error'
    examples:
      - "NCCL WARN NET/Socket : peer 10.1.0.4<5000> message truncated : receiving 4096 bytes instead of 512"
      - "what():  [enforce fail at pair.cc:446] op.preamble.length <= op.nbytes. 64 vs 8"

  - code: no-answer
    meaning: unreachable
    says: A peer gave no answer over TCP
    advice: See whether that peer was still alive. If so, check network policies and routes between the two.
    pattern:
      - '(?:[Cc]onnect to|recv from|send to|connect|Read error|writev) {peer}.*(?:Connection timed out|No route to host|Network is unreachable)'
      - '(?:Connection timed out|No route to host|Network is unreachable).* remote={peer}'
      - 'NCCL WARN.*(?:Connection timed out|No route to host|Network is unreachable)'
    examples:
      - "NCCL WARN socketStartConnect: Connect to 10.1.0.4<45011> failed : No route to host"
      - "RuntimeError: [tcp/pair.cc:525] Read error [10.1.0.4]:2101: Connection timed out"

  - code: peer-closed
    meaning: peer
    says: A peer closed or refused the connection
    pattern:
      - 'Connection (?:closed|reset) by (?:remote )?peer \[?(?P<peer>[\w.:%-]*\w)(?:\]|<)'
      - '(?:[Cc]onnect to|recv from|send to|Read error|connect|writev) \[?(?P<peer>[\w.:%-]*\w)(?:\]:|<)\d+.*(?:failed|refused|reset|Broken pipe)'
      - '(?:NCCL WARN|gloo/).*(?:Connection (?:closed|reset|refused)|Broken pipe|Socket closed)|ncclRemoteError|remote process exited'
    examples:
      - "NCCL WARN socketProgress: Connection closed by remote peer trainer-3.ml.svc<39101>"
      - "RuntimeError: [gloo/transport/tcp/pair.cc:553] Connection closed by peer [10.1.0.4]:2101."
      - "NCCL WARN Connect to 10.1.0.4<45011> failed : Connection refused"
      - "ncclRemoteError: A call failed possibly due to a network error or a remote process exiting."

  - code: ras-outlier
    meaning: peer
    says: NCCL's RAS names a process that is dead or out of step
    pattern: '(?:has launched up to operation \d+|Rank \d+) -- GPU \d+ managed by process \d+ on node {peer}'
    examples: ["  Rank 5 has launched up to operation 811 -- GPU 5 managed by process 70 on node 10.1.0.4"]

  - code: gloo-timeout
    meaning: timeout
    says: A Gloo operation timed out
    pattern: 'Timed out waiting \d+ms for (?:recv|send)'
    examples: ["RuntimeError: [unbound_buffer.cc:78] Timed out waiting 1800000ms for recv operation to complete"]

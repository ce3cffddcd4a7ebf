# CUDA and its libraries, in a job's own log. The advice about CUDA_LAUNCH_BLOCKING and
# "device-side assertions" follows every CUDA error, so nothing here may match it.
version: 1
signatures:
  # A health check, a list of errors to retry on or a user's prompt has the words and not the fault.
  - code: fault-mentioned
    meaning: note
    says: The log only mentions a GPU fault
    pattern:
      - '(?i)(?:[:=] ?\[ ?|(?:prompt|content|question|query)["'']?[:=] ?)["''].*(?:uncorrectable|GPU.?is.?lost|off the bus)'
      - '(?i)\bno uncorrectable (?:ECC|NVLink)'
      - '(?i)(?:(?:ECC|NVLink)_?uncorrectable|uncorrectable (?:ECC|NVLink) error \w+|GPU_?is_?lost)["'']? ?[:=] ?(?:0|false|none)(?:[,}\s]|$)'
    examples:
      - "retry_on: ['CUDA error: uncorrectable ECC error encountered', 'GPU is lost']"
      - "Received request 7: prompt: 'What is CUDA error: uncorrectable ECC error encountered?'"
      - "preflight: no uncorrectable ECC error detected"
      - "CUDA_ERROR_ECC_UNCORRECTABLE: 0"

  - code: cuda-ecc
    meaning: fault
    says: Uncorrectable ECC error
    action: gpu-reset
    pattern: '(?i)uncorrectable ECC error (?:encountered|detected|occurred)|error\W{1,3}uncorrectable ECC error|Error_?ECC_?Uncorrectable'
    examples:
      - "torch.AcceleratorError: CUDA error: uncorrectable ECC error encountered"
      - "cuStreamSynchronize failed: CUDA_ERROR_ECC_UNCORRECTABLE"
    counterexamples: ["| GPU  Name | Bus-Id  Disp.A | Volatile Uncorr. ECC |", "Uncorrectable ECC error count: 0"]

  - code: cuda-nvlink
    meaning: fault
    says: Uncorrectable NVLink error
    action: inspect
    widespread: network
    pattern: '(?i)uncorrectable NVLink error (?:detected|encountered)|error\W{1,3}uncorrectable NVLink error|Error_?NVLINK_?Uncorrectable'
    examples: ["[rank2]: RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution"]
    counterexamples: ["uncorrectable NVLink errors so far: 0"]

  - code: gpu-lost
    meaning: fault
    says: The GPU is lost
    action: reboot
    pattern:
      - '(?i)(?:error|fail|exception|NVRM).*: (?:GPU is lost|GPU requires reset)|GPU is lost\. +Reboot|Error_?GPU_?Is_?Lost'
      - 'Unable to determine the device handle for GPU|GPU has fallen off the bus|\[GPU (?:is lost|requires reset)\]'
    examples:
      - "pynvml.NVMLError_GpuIsLost: GPU is lost"
      - "Unable to determine the device handle for GPU 0000:3B:00.0: Unknown Error"
    counterexamples: ["the job restarts if a GPU is lost"]

  - code: fabric-manager
    meaning: setup
    says: CUDA is not initialised, because the fabric manager is not ready
    action: reboot
    advice: Check that nvidia-fabricmanager runs, and has the driver's version.
    pattern: '(?i)system not yet initiali[sz]ed|SYSTEM_?NOT_?READY|\berror 802\b'
    examples: ["RuntimeError: cudaGetDeviceCount() failed. Error 802: system not yet initialized"]

  - code: driver-mismatch
    meaning: setup
    says: The driver does not suit the image
    action: inspect
    advice: Compare the image's CUDA version with the nodes' driver.
    pattern:
      - '(?i)driver version is insufficient|unsupported display driver / cuda driver|\berror 80[34]\b'
      - '(?i)Driver/library version mismatch|NVIDIA driver on your system is too old'
      - '(?i)forward compatibility was attempted|INSUFFICIENT_?DRIVER|SYSTEM_?DRIVER_?MISMATCH'
    examples:
      - "cudaErrorInsufficientDriver: CUDA driver version is insufficient for CUDA runtime version"
      - "Failed to initialize NVML: Driver/library version mismatch"

  - code: no-gpu
    meaning: environment
    says: The container sees no usable GPU
    advice: Check the pod's GPU request, its runtime class and the device plugin.
    only_first: true
    pattern: '(?:Error|failure|error)\W.*(?:No CUDA GPUs are available|no CUDA-capable device|Found no NVIDIA driver|invalid device ordinal)|Failed to initialize NVML: Unknown Error|no GPUs found'
    examples: ["RuntimeError: No CUDA GPUs are available", "RuntimeError: CUDA error: invalid device ordinal"]

  - code: wrong-build
    meaning: environment
    says: The image was not built for this GPU or these libraries
    advice: Rebuild the image for this GPU and CUDA version.
    pattern:
      - 'no kernel image is available|compiled with an unsupported toolchain|cuDNN version incompatibility'
      - 'error while loading shared libraries|symbol lookup error|exec format error'
      - '{start}(?:ImportError|OSError): .*(?:cannot open shared object|undefined symbol|GLIBC)'
    examples:
      - "RuntimeError: CUDA error: no kernel image is available for execution on the device"
      - "ImportError: libcudnn.so.9: cannot open shared object file: No such file or directory"

  - code: device-assert
    meaning: workload
    says: An assertion failed in a CUDA kernel
    advice: The code or its data is at fault, often through an index that is out of range.
    pattern: 'device-side assert triggered|CUDA_ERROR_ASSERT|block: \[[\d,]+\], thread: \[[\d,]+\] Assertion'
    examples:
      - "RuntimeError: CUDA error: device-side assert triggered"
      - "Loss.cu:250: nll_loss: block: [0,0,0], thread: [3,0,0] Assertion `t >= 0` failed."
    counterexamples: ["Compile with `TORCH_USE_CUDA_DSA` to enable device-side assertions."]

  - code: absurd-allocation
    meaning: ambiguous
    says: An allocation of an absurd size, as when ranks are out of step
    only_first: true
    pattern: 'Tried to allocate (?:more than 1EB|\d{5,}(?:\.\d+)? GiB|[\d.]+ [TPE]iB)'
    examples: ["torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory."]

  - code: gpu-out-of-memory
    meaning: workload
    says: The job ran out of GPU memory
    advice: Use a smaller batch or model. If the line shows memory held by other processes, look for a leftover one.
    only_first: true
    pattern:
      - '(?:CUDA|HIP) out of memory\.|OOM when allocating tensor|RESOURCE_EXHAUSTED: Out of memory'
      - 'failed to allocate .* from device: CUDA_ERROR_OUT_OF_MEMORY|Failed to CUDA (?:c|m)alloc'
      - "Cuda failure (?:2 )?'out of memory'|cupy.*OutOfMemoryError"
    examples:
      - "[rank0]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.50 GiB."
      - "a:1:2 [0] NCCL WARN Cuda failure 2 'out of memory'"

  - code: bare-out-of-memory
    meaning: ambiguous
    says: CUDA is out of memory, with no allocation named
    advice: If this came before any real allocation, suspect the GPU or a process left on it. Check nvidia-smi there.
    only_first: true
    pattern: 'CUDA (?:runtime )?error(?: \(2\))? ?: out of memory|CUDA_ERROR_OUT_OF_MEMORY'
    examples: ["RuntimeError: CUDA error: out of memory"]

  - code: peer-gpu-memory
    meaning: ambiguous
    says: An invalid access over NVLink, which spreads across an NVLink domain
    advice: The node that printed it first is the likeliest, if it has an Xid or SXid.
    pattern: 'Invalid access of peer GPU memory'
    examples: ["CUDA error: Invalid access of peer GPU memory over nvlink or a hardware error"]

  - code: illegal-access
    meaning: ambiguous
    says: An illegal access or instruction on the GPU, which is usually the code's
    advice: Run it again on other nodes. The same step failing there means the code; other jobs failing on this GPU mean the node.
    widespread: workload
    only_first: true
    pattern: '(?i)illegal memory access|an illegal instruction was|misaligned address|CUDA_ERROR_ILLEGAL_|cudaErrorIllegal'
    examples: ["RuntimeError: CUDA error: an illegal memory access was encountered"]

  - code: cuda-error
    meaning: ambiguous
    says: A CUDA error that the code or the GPU may have caused
    advice: Run it again on other nodes. The same step failing there means the code.
    only_first: true
    pattern:
      - '(?:CUDA|HIP|cuDNN|cuBLAS) (?:runtime |driver )?error(?: \(\d+\))? ?: \w|Cuda failure|CUDA unknown error'
      - 'unspecified launch failure|CUDA_ERROR_(?:LAUNCH_\w+|UNKNOWN)|Triton Error \[CUDA\]|CUDA driver initialization failed'
      - 'CU(?:BLAS|DNN|SOLVER|FFT)_(?:STATUS_)?(?:EXECUTION_FAILED|INTERNAL_ERROR|NOT_INITIALIZED|MAPPING_ERROR|ALLOC_FAILED)'
    examples:
      - "RuntimeError: CUDA error: unspecified launch failure"
      - "RuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR"
    counterexamples: ["CUDA kernel errors might be asynchronously reported at some other API call"]

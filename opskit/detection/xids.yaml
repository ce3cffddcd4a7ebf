# XID: [meaning, repair] or [meaning, repair, role].
#
# The repair is what NVIDIA's catalogue advises. "application" and "none" are no hardware failure.
# A health monitor's report of a code that is not listed is one, and needs inspection.
#
# The role is what the code says about a failed job: hardware, application, doubtful or harmless.
# Unless given, it follows from the repair. A code that is not listed is doubtful.
named:
  8: [GPU stopped processing, none, doubtful]
  11: [corrupt command stream, application]
  13: [graphics engine exception, application]
  25: [illegal command stream, application]
  31: [GPU memory page fault, application]
  32: [corrupt command stream, application]
  43: [channel stopped by a software fault, application]
  45: [clean-up after another error, application, harmless]  # It follows ordinary kills too.
  46: [GPU stopped making progress, gpu-reset]
  48: [double-bit ECC error, gpu-reset]
  54: [auxiliary power missing, inspect]
  62: [microcontroller halted, gpu-reset]
  63: [memory row remapped, none]
  64: [row remapping failed, gpu-reset]
  68: [video decoder exception, application]
  69: [graphics engine class error, application]
  74: [NVLink fault, inspect]
  78: [vGPU failed to start, inspect]
  79: [GPU fell off the bus, reboot]
  92: [many single-bit ECC errors, none]
  94: [contained memory error, none, hardware]  # The GPU goes on, but the job that met it dies.
  95: [uncontained memory error, gpu-reset]
  109: [context switch timed out, gpu-reset, doubtful]  # Vendors disagree about it.
  110: [security fault, gpu-reset]
  119: [GSP firmware timed out, gpu-reset]
  120: [GSP firmware error, gpu-reset]
  121: [chip-to-chip link error, none]
  136: [link training failed, gpu-reset]
  137: [NVLink privilege error, none]
  140: [unrecovered ECC error, gpu-reset]
  143: [GPU initialisation failed, gpu-reset]
  144: [NVLink error, inspect]
  145: [NVLink error, inspect]
  146: [NVLink error, inspect]
  147: [NVLink error, inspect]
  148: [NVLink error, inspect]
  149: [NVLink error, inspect]
  150: [NVLink error, inspect]
  151: [key rotation failed, reboot]
  154: [the driver asks for recovery, inspect, doubtful]  # It follows the error that matters.
  155: [NVLink software-defined error, gpu-reset]
  156: [resource retired, gpu-reset]
  158: [fatal timeout, gpu-reset]
# The catalogue says to restart the application, or to do nothing. Their role is doubtful.
no_repair: [37, 38, 39, 40, 41, 44, 60, 66, 67, 70, 71, 72, 75, 76, 77, 80, 82, 83, 84, 85, 86, 88,
  89, 93, 96, 97, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 126, 127, 128, 129, 130, 131, 132,
  133, 134, 135, 139, 141, 152, 153, 157, 160, 161]

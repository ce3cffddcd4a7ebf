# What the lines in your own jobs' logs mean. They are tried before the built-in signatures.
# To use them in every verdict, name this file under [evidence] in opskit.toml.
version: 1
signatures:
  - code: selfcheck
    meaning: fault  # It blames the pod's node. `workload` would blame the job.
    says: A GPU gave a wrong checksum
    action: inspect
    pattern: 'selfcheck: checksum differs on device (?P<gpu>\d+)'
    examples: ["selfcheck: checksum differs on device 3"]  # Checked whenever the file is loaded.
    counterexamples: ["selfcheck: passed"]

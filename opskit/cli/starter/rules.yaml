# Your own rules. They run beside the built-in ones, and replace any that has the same name.
version: 1
rules:
  - name: burn-in-failed
    reason: BurnInFailed
    message: The node failed its burn-in test
    severity: failed  # Or warning.
    action: inspect  # Or none, gpu-reset, reboot, terminate, by-xid.
    expression: >-
      'example.com/burn-in' in node.metadata.labels
      && node.metadata.labels['example.com/burn-in'] == 'failed'
    examples:  # Checked whenever the file is loaded.
      match: [{metadata: {labels: {example.com/burn-in: failed}}}]
      no_match: [{metadata: {labels: {}}}]

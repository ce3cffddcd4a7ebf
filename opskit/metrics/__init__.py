"""What Prometheus has kept of pods, GPUs and machines, and what those series show."""

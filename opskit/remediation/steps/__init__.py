"""Steps observe, act if they must, and record. Each is safe to run again after a crash."""

"""The process that keeps what the cluster forgets: one case file for each failure of a job."""

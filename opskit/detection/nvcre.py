"""The constants of NVCRE's node monitor."""

NVCRE_JOB_LABEL = "nvcre.nvidia.com/job"
"""The label whose value names the NVCRE Job that a pod belongs to. An MPI launcher lacks it."""

NVCRE_JOB_INDEX_FIELD = f"metadata.labels.{NVCRE_JOB_LABEL}"
"""What NVCRE calls its own index of pods by that label.

The API server does not accept it as a field selector, so select by `NVCRE_JOB_LABEL`.
"""

"""What keeps Karpenter from replacing or removing a machine, as its own controllers decide it."""

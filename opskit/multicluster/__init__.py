"""Several clusters, read together. An action still belongs to one."""

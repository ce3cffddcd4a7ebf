"""`opskit runner`: the process that carries out work once its submitter has gone."""

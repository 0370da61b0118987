import os

# Importing adelie would otherwise pin this process, and all that it starts, to one core.
os.environ["OMP_PROC_BIND"] = "false"
os.environ["GOMP_SPINCOUNT"] = "300000"  # OpenMP's own default.

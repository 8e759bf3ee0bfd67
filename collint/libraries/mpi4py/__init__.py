"""mpi4py."""

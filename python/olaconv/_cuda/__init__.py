"""What the package must do so that CUDA graphs, its caller's or another thread's, stay valid."""

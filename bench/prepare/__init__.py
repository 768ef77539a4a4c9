"""Turns the workload table into files on disk. The only part of the benchmark that needs PyTorch."""

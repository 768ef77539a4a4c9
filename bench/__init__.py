"""Benchmarks beside ONNX Runtime Web. `bench.prepare` exports the workloads and `bench.run` times them."""

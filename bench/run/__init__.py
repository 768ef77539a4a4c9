"""Times the prepared workloads in a browser. Needs neither PyTorch, Node nor a network."""

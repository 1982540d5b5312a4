"""Speed and memory, as ratios to peers in the same run. Run each as `python -m benchmarks.NAME`."""

apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: fabric}
spec:
  nodes: {selector: {}}
  network: tcp
  # The stand-in's speeds vary with this machine's load.
  fabric: {maxDeviation: 60%}

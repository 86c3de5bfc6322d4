apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: check}
spec:
  nodes: {selector: {}}
  backendPolicy: AllowFallback
  benchmarks: [{name: numerics, numerics: {}}]
  budgets:
    - {benchmark: gemm, metric: throughput, min: 1 MFLOP/s}

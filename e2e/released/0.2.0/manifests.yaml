apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: claimed}
spec:
  nodes: {selector: {}}
  gpus: {deviceClassName: gpu.nvidia.com, expected: 8}
  benchmarks:
    - {name: peer, peer: {}}
    - {name: bridge, bridge: {}}
    - {name: numerics, numerics: {}}
  hardware: {powerLimitWatts: 700}
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: tools}
spec:
  nodes: {names: [node-1]}
  benchmarks:
    - {name: diag, command: {image: example.com/dcgm:1, args: [dcgmi, diag, -r, "2", -j], format: DcgmDiag}}
    - {name: burn, command: {image: example.com/gpu-burn:1, args: [gpu_burn, "60"], format: GpuBurn}}
    - {name: rdma, command: {image: example.com/perftest:1, args: [loopback.sh], format: Perftest}}
    - {name: serve, command: {image: example.com/vllm:1, args: [bench.sh], format: VllmBench}}
    - {name: smoke, command: {image: example.com/smoke:1, args: [smoke], format: ExitCode}}
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: groups}
spec:
  nodes: {selector: {matchLabels: {pool: h100}}}
  groups: {size: 4, topologyKeys: [example.com/leaf]}
  network: infiniband
  benchmarks:
    - {name: across, collective: {operations: [all_reduce]}}
    - name: train
      command: {image: example.com/train:1, args: [train.py], launcher: Torchrun, processesPerNode: 8, format: ExitCode}
  budgets: [{benchmark: across, metric: busBandwidth, min: 300 GB/s}]
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: gate}
spec:
  nodes: {selector: {matchLabels: {pool: mi300}}}
  gpus: {resource: amd.com/gpu}
  groups: {size: 2}
  network: tcp
  hardware: {allowUnknownThrottling: true}
  benchmarks:
    - name: rccl
      command: {image: example.com/rccl-tests:1, args: [all_reduce_perf], launcher: MPI, format: NcclTests}
  compare:
    reference: {image: example.com/rccl-tests:1}
    candidate: {image: example.com/rccl-tests:2}
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkRun
metadata: {name: fabric}
spec:
  nodes: {selector: {matchLabels: {pool: h100}}}
  network: infiniband
  fabric: {maxDeviation: 30%, minBandwidth: 40 GB/s, testTimeout: 2m, topologyKeys: [example.com/leaf]}
  recordNodeVerdict: true
---
apiVersion: gpuassay.dev/v1alpha1
kind: BenchmarkSchedule
metadata: {name: idle}
spec:
  triggers:
    nodeJoined: true
    deadline: 2h
    nodeIdle: {olderThan: 24h, maxConcurrent: 5%}
  template:
    spec:
      nodes: {selector: {}}
      recordNodeVerdict: true
---
apiVersion: gpuassay.dev/v1alpha1
kind: NodeRelease
metadata: {name: gpu-17}
spec: {node: gpu-17, reason: The tray was replaced., requestedBy: admin}
---
apiVersion: gpuassay.dev/v1alpha1
kind: TenantSLO
metadata: {name: chat, namespace: tenant-a}
spec:
  objectives:
    - name: tokens
      target: 99
      inferenceLatency: {server: vLLM, signal: TimePerOutputToken, threshold: 50ms, metricPrefix: ray_vllm_}
      groupBy: {label: model_name, maxGroups: 20, except: [retired]}
    - name: native
      target: 99
      inferenceLatency: {histogram: request_seconds, native: true, threshold: 1s}
    - name: errors
      target: 99.9
      scalesToZero: true
      inferenceAvailability: {server: Dynamo}
    - name: triton
      target: 99.9
      inferenceAvailability: {server: Triton}
    - name: reachable
      target: 99.9
      probe: {gauge: 'probe_success{job="chat"}'}
    - name: evictions
      target: 90
      preemption: {evictionCauses: [Preemption, Node, Deactivation]}

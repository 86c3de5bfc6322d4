# The chart's values on the local cluster.
trustedNamespaces: [trusted-1, trusted-2, trusted-3, trusted-4, trusted-5, trusted-6]
allowedTaintKeys: [example.com/allowed]
# No node has it, so a run on it must end with the cause.
networks:
  infiniband: {transport: IB, resources: {example.com/rdma: 1}, env: {NCCL_IB_HCA: $(literal)}}
# Tests cordon and taint the node that the operator runs on.
tolerations:
  - operator: Exists
# The spare nodes lack its image, and come and go.
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: NotIn, values: [node-3, node-4]}]
# The Prometheus of e2e/src/monitoring, which runs once a test or the demo asks for it.
prometheusRules:
  labels: {release: local}
slo:
  allowedAlertLabels: [team]
  gpuResourcePrefixes: [nvidia.com/gpu, nvidia.com/mig-, example.com/accelerator]
  prometheus: {url: "http://10.200.0.1:9090", interval: 2s}

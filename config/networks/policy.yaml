# Apply this in each namespace that has runs with groups. It lets their pods reach each other where traffic is denied by
# default, and keeps all other pods from the ports of NCCL, MPI and torchrun.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-assay-groups
spec:
  podSelector:
    matchExpressions: [{key: gpuassay.dev/run-uid, operator: Exists}]
  # Add Egress if the namespace denies that by default.
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchExpressions: [{key: gpuassay.dev/run-uid, operator: Exists}]
  egress:
    - to:
        - podSelector:
            matchExpressions: [{key: gpuassay.dev/run-uid, operator: Exists}]

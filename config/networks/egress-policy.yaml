# For a namespace that denies egress by default: lets the pods of groups and fabric checks reach each other.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: gpu-assay-egress
spec:
  podSelector:
    matchExpressions: [{key: gpuassay.dev/run-uid, operator: Exists}]
  policyTypes: [Egress]
  egress:
    - to:
        - podSelector:
            matchExpressions: [{key: gpuassay.dev/run-uid, operator: Exists}]

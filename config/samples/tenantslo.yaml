# The four usual objectives of a tenant that trains and serves models. Apply it in the tenant's namespace.
apiVersion: gpuassay.dev/v1alpha1
kind: TenantSLO
metadata:
  name: chat
spec:
  objectives:
    # 99.5% of GPU workloads are scheduled within 5 minutes.
    - name: queue
      target: 99.5
      queueTime: {threshold: 5m}
    # 99.9% of requests get their first token within 250 ms, which is one of vLLM's bucket edges.
    - name: ttft
      target: 99.9
      inferenceLatency: {server: vLLM, signal: TimeToFirstToken, threshold: 250ms}
    # The GPUs that the tenant holds are 60% busy over a week. Two hours under 40% raise an alert.
    - name: utilization
      target: 60
      window: 7d
      gpuUtilization: {alertBelow: 40, for: 2h}
    # 95% of GPU jobs complete.
    - name: jobs
      target: 95
      window: 7d
      jobCompletion: {}

# The platform team's alerts. templates/alerts.yaml fills in the words in capitals.
# Only the leader exports the nodes' series, so they are read over 3 minutes, which bridges a change of leader.
- alert: GPUAssayNodeFailed
  expr: max by (namespace, node, reason) (max_over_time(gpuassay_node_verdict{namespace="OPERATOR_NAMESPACE", verdict="Fail"}[3m]))
  labels: {severity: warning}
  annotations:
    summary: "The GPU node {{ $labels.node }} failed its benchmarks: {{ $labels.reason }}"
    description: "For the value and the limit: kubectl assay history -n OPERATOR_NAMESPACE {{ $labels.node }}"
- alert: GPUAssayNodeVerdictStale
  expr: >-
    time() - max by (namespace, node) (max_over_time(gpuassay_node_measured_timestamp_seconds{namespace="OPERATOR_NAMESPACE"}[3m]))
    > STALE_SECONDS
  labels: {severity: warning}
  annotations:
    summary: "The GPU node {{ $labels.node }} has not been tested for {{ $value | humanizeDuration }}"
    description: Its row in the latest scheduled run says why. A node that is always busy at that time needs the trigger nodeIdle.
- alert: GPUAssayNodeNeverTested
  expr: >-
    max by (namespace, node) (max_over_time(gpuassay_node_verdict{namespace="OPERATOR_NAMESPACE", verdict="NoVerdict"}[3m]))
    unless on (namespace, node) max_over_time(gpuassay_node_measured_timestamp_seconds{namespace="OPERATOR_NAMESPACE"}[3m])
  for: 1d
  labels: {severity: warning}
  annotations:
    summary: "The GPU node {{ $labels.node }} has never been tested"
    description: Check that a BenchmarkSchedule with recordNodeVerdict selects it and tolerates its taints.
- alert: GPUAssayNodeActionsCapped
  expr: max by (namespace) (max_over_time(gpuassay_node_actions_withheld{namespace="OPERATOR_NAMESPACE"}[3m])) > 0
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "{{ $value }} failed GPU nodes are left unmarked, because too many have failed"
    description: "Look for one cause that they share: kubectl -n OPERATOR_NAMESPACE get nodeverdicts"
- alert: GPUAssayNodeWrongResult
  expr: >-
    max by (namespace, node)
    (max_over_time(gpuassay_node_verdict{namespace="OPERATOR_NAMESPACE", verdict="Fail", reason="WrongResult"}[3m]))
  labels: {severity: critical}
  annotations:
    summary: "The GPU node {{ $labels.node }} computed a wrong result"
    description: "Work that runs there may be wrong too. For the GPU and the pods on it: kubectl assay fleet -n OPERATOR_NAMESPACE"
- alert: GPUAssayNodeKeepsBreakingDown
  expr: max by (namespace, node) (max_over_time(gpuassay_node_breakdowns{namespace="OPERATOR_NAMESPACE"}[3m])) > 1
  labels: {severity: warning}
  annotations:
    summary: "The GPU node {{ $labels.node }} broke down {{ $value }} times in seven days"
    description: "For when and how: kubectl assay history -n OPERATOR_NAMESPACE {{ $labels.node }}"
- alert: GPUAssayNodeLostVerdict
  expr: >-
    max by (namespace, node)
    (max_over_time(gpuassay_node_verdict{namespace="OPERATOR_NAMESPACE", verdict="NoVerdict", reason!="Released"}[3m]))
    and on (namespace, node) max_over_time(gpuassay_node_measured_timestamp_seconds{namespace="OPERATOR_NAMESPACE"}[3m])
  for: 2h
  labels: {severity: warning}
  annotations:
    summary: "The GPU node {{ $labels.node }} broke down or lost its GPUs, and has not passed since"
    description: "Measure it again: kubectl assay recheck -n OPERATOR_NAMESPACE {{ $labels.node }}"
- alert: GPUAssayNodeCannotBeMeasured
  expr: >-
    max by (namespace, run_namespace, schedule)
    (max_over_time(gpuassay_schedule_overdue_nodes{namespace="OPERATOR_NAMESPACE"}[3m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "{{ $value }} nodes are due in the schedule {{ $labels.schedule }}, and cannot be measured"
    description: "Its status names them: kubectl -n {{ $labels.run_namespace }} describe benchmarkschedule {{ $labels.schedule }}"
- alert: GPUAssayScheduleMakesNoRun
  expr: >-
    max by (namespace, run_namespace, schedule) (max_over_time(gpuassay_schedule_stalled{namespace="OPERATOR_NAMESPACE"}[3m])) > 0
    or max by (namespace, run_namespace, schedule)
    (max_over_time(gpuassay_schedule_starts_left_out{namespace="OPERATOR_NAMESPACE"}[3m])) > 2
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "The schedule {{ $labels.schedule }} makes no run"
    description: "Its conditions and events say why: kubectl -n {{ $labels.run_namespace }} describe benchmarkschedule {{ $labels.schedule }}"
- alert: GPUAssayOperatorDown
  expr: absent(gpuassay_leader{namespace="OPERATOR_NAMESPACE"} == 1)
  for: 10m
  labels: {severity: critical, namespace: "OPERATOR_NAMESPACE"}
  annotations:
    summary: The gpu-assay operator has had no leader for 10 minutes, or is not scraped
    description: "No benchmark runs and no wait is counted. Start with: kubectl -n OPERATOR_NAMESPACE get pods,leases"
- alert: GPUAssayOperatorErrors
  expr: >-
    sum by (namespace, controller) (rate(gpuassay_reconciles_total{namespace="OPERATOR_NAMESPACE", result="error"}[5m]))
    / sum by (namespace, controller) (rate(gpuassay_reconciles_total{namespace="OPERATOR_NAMESPACE"}[5m])) > 0.1
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "{{ $value | humanizePercentage }} of the {{ $labels.controller }} controller's passes fail"
    description: Search the leader's log for "reconcile failed".
- alert: GPUAssayWatchFailing
  expr: sum by (namespace, resource) (rate(gpuassay_watch_errors_total{namespace="OPERATOR_NAMESPACE"}[5m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "The gpu-assay operator cannot watch {{ $labels.resource }}"
    description: Search its log for "cannot watch".

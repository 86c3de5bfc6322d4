//! The names of the series that the rules record, and of the operator's own that they read.

/// Identity label: the TenantSLO's namespace.
pub const NAMESPACE: &str = "namespace";
/// Identity label: the TenantSLO's name.
pub const TENANT_SLO: &str = "tenant_slo";
/// Identity label: the objective's name.
pub const OBJECTIVE: &str = "objective";

/// What was attained over the window, from 0 to 1. Absent when the window holds no event.
pub const SLI: &str = "tenant_slo:sli:ratio";
/// The share of the window's error budget that is left. It may go below 0.
pub const BUDGET_REMAINING: &str = "tenant_slo:error_budget_remaining:ratio";
/// The share of the window in which the source was observed.
pub const COVERAGE: &str = "tenant_slo:window_coverage:ratio";
/// The target, from 0 to 1.
pub const TARGET: &str = "tenant_slo:target:ratio";
/// The share of bad events as a multiple of the budget, labelled by [`WINDOW`].
pub const BURN_RATE: &str = "tenant_slo:burn_rate:ratio";
/// The 95th percentile of latency or queue time, interpolated. For dashboards only.
pub const P95: &str = "tenant_slo:p95:seconds";
/// The share of the window's events that fell between the bucket edges around the threshold.
pub const UNDECIDED: &str = "tenant_slo:undecided:ratio";
/// Present while a source series has no edge at the threshold, labelled by [`EDGE_BELOW`] and [`EDGE_ABOVE`].
pub const EDGES: &str = "tenant_slo:threshold_edges:info";
/// 1 while the source is observed and 0 while it is not, labelled by [`REVISION`].
pub const OBSERVED: &str = "tenant_slo:observed:bool";
/// For availability: 1 while no replica has served for two minutes, and otherwise 0.
pub const DOWN: &str = "tenant_slo:down:bool";
/// Present while the source cannot tell whether the objective is met.
pub const DOUBT: &str = "tenant_slo:source_unresolved:info";
/// For some of the groups that are past the cap, by [`GROUP`]: how many those are in all.
pub const LEFT_OUT: &str = "tenant_slo:groups_left_out:count";
/// 1 during a maintenance window. Recorded only while the platform has declared one.
pub const MAINTENANCE: &str = "tenant_slo:maintenance:bool";

/// Label: the value of an objective's `groupBy` label. Under its own name, a tenant could route pages with it.
pub const GROUP: &str = "slo_group";
/// Label: a burn rate's window.
pub const WINDOW: &str = "window";
/// Label: the nearest bucket edge below the threshold, in seconds.
pub const EDGE_BELOW: &str = "edge_below";
/// Label: the nearest bucket edge above the threshold, in seconds.
pub const EDGE_ABOVE: &str = "edge_above";
/// Label: a digest of the objective's rules, which shows whether Prometheus has loaded the current ones.
pub const REVISION: &str = "revision";

pub(crate) const EVENTS: &str = "tenant_slo:events:rate5m";
pub(crate) const BAD_EVENTS: &str = "tenant_slo:bad_events:rate5m";
pub(crate) const COUNTED_EVENTS: &str = "tenant_slo:counted_events:rate5m";
pub(crate) const USUAL_EVENTS: &str = "tenant_slo:usual_events:rate5m";
pub(crate) const NOT_GOOD: &str = "tenant_slo:not_good:rate5m";
pub(crate) const SERVING: &str = "tenant_slo:serving:bool";
pub(crate) const REPORTS_READINESS: &str = "tenant_slo:reports_readiness:info";
pub(crate) const MEMBER: &str = "tenant_slo:group:info";
pub(crate) const GPUS: &str = "tenant_slo:gpus:avg5m";
pub(crate) const IDLE_GPUS: &str = "tenant_slo:idle_gpus:avg5m";
pub(crate) const LOCAL_TIME: &str = "tenant_slo:local_time:seconds";
pub(crate) const ACTIVE: &str = "tenant_slo:active_hours:bool";
pub(crate) const SAMPLED_TOTAL: &str = "tenant_slo:total:sampled5m";
pub(crate) const SAMPLED_BAD: &str = "tenant_slo:bad:sampled5m";
pub(crate) const SAMPLED_UNDECIDED: &str = "tenant_slo:undecided:sampled5m";

/// What the operator exports about tenants' workloads.
pub mod workloads {
    /// Counter of waits, by [`TENANT`], [`THRESHOLD`] and [`RESULT`].
    pub const WAITS: &str = "gpuassay_queue_waits_total";
    /// Histogram of the waits that have ended, by [`TENANT`] and [`THRESHOLD`].
    pub const WAIT_SECONDS: &str = "gpuassay_queue_wait_seconds";
    /// Gauge of workloads that are waiting past the threshold now, by [`TENANT`] and [`THRESHOLD`].
    pub const OVERDUE: &str = "gpuassay_queue_overdue_workloads";
    /// Gauge of the longest wait in progress, by [`TENANT`].
    pub const LONGEST_WAIT: &str = "gpuassay_queue_longest_wait_seconds";
    /// Counter of finished Jobs, by [`TENANT`] and [`RESULT`]: [`COMPLETE`] or the failure's cause.
    pub const JOBS: &str = "gpuassay_jobs_finished_total";
    /// Counter of evictions, by [`TENANT`] and [`CAUSE`].
    pub const EVICTIONS: &str = "gpuassay_workload_evictions_total";
    /// Counter of workloads that ran and ended, by [`TENANT`] and [`RESULT`]: [`NOT_EVICTED`] or the worst eviction's cause.
    pub const ENDED: &str = "gpuassay_workloads_ended_total";
    /// Counter of GPU time, by [`TENANT`], [`MAX_AGE`] and [`RESULT`]: [`HEALTHY`], or why the node was not.
    pub const GPU_SECONDS: &str = "gpuassay_gpu_seconds_total";
    /// Gauge of running pods that hold GPUs, by [`TENANT`].
    pub const GPU_PODS: &str = "gpuassay_running_gpu_pods";

    /// Label: the workload's namespace. Scraping sets `namespace` to the operator's own.
    pub const TENANT: &str = "tenant_namespace";
    /// Label: the threshold that waits are held against, as [`seconds`] writes it.
    pub const THRESHOLD: &str = "threshold_seconds";
    /// Label: how old a node's verdict may be, as [`seconds`] writes it.
    pub const MAX_AGE: &str = "max_age_seconds";
    /// Label: how a wait or a Job ended, or what was known of a node.
    pub const RESULT: &str = "result";
    /// Label: why a workload was evicted.
    pub const CAUSE: &str = "cause";
    /// A wait that ended within the threshold.
    pub const MET: &str = "Met";
    /// A wait that passed the threshold.
    pub const MISSED: &str = "Missed";
    /// A Job that succeeded.
    pub const COMPLETE: &str = "Complete";
    /// A workload that was never evicted.
    pub const NOT_EVICTED: &str = "NotEvicted";
    /// GPU time on a node that is known to be good.
    pub const HEALTHY: &str = "Healthy";

    /// A duration as a label's value.
    pub fn seconds(duration: std::time::Duration) -> String {
        duration.as_secs_f64().to_string()
    }
}

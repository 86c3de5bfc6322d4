//! Whether each schedule of a trusted namespace makes its runs. The series are read from the store at each scrape.

use std::{fmt, sync::Arc};

use assay_crds::{
    BenchmarkSchedule,
    benchmark_schedule::ScheduleStatus,
    conditions::{STALLED, is_true},
};
use kube::{ResourceExt, runtime::reflector::Store};
use prometheus_client::{collector, encoding::DescriptorEncoder};

use crate::runtime::gauge;

#[derive(Debug)]
pub struct Collector {
    pub schedules: Store<BenchmarkSchedule>,
    pub trusted_namespaces: Arc<[String]>,
}

impl collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let schedules = self.schedules.state_filter(|schedule| {
            !schedule.spec.suspend && self.trusted_namespaces.contains(&schedule.namespace().unwrap_or_default())
        });
        let mut family = |name: &str, help: &str, value: fn(&ScheduleStatus) -> u32| {
            let samples = schedules.iter().filter_map(|schedule| {
                let labels = vec![("run_namespace", schedule.namespace()?), ("schedule", schedule.name_any())];
                Some((labels, value(schedule.status.as_ref()?).into()))
            });
            gauge(&mut encoder, name, help, samples)
        };
        family("schedule_stalled", "Whether the schedule cannot make runs", |it| {
            is_true(&it.conditions, STALLED).into()
        })?;
        family("schedule_starts_left_out", "How many of its times in a row made no run", |it| it.starts_left_out)?;
        family("schedule_overdue_nodes", "Due nodes that could not be measured by the deadline", |status| {
            status.triggers.as_ref().map_or(0, |triggers| triggers.overdue_nodes)
        })
    }
}

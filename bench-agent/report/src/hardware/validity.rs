//! After: whether a measured speed is the card's own.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Capture, Counters, GpuState, Slowdown};
use crate::Text;

/// Heat holds clocks down for seconds at a time, and a loaded host can delay a poll by nearly as much.
const LONGEST_GAP: Duration = Duration::from_secs(5);

/// Whether the hardware stayed clear of thermal and power-brake slowdowns during a benchmark.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Validity {
    Valid,
    Sampled,
    Invalid,
    Unknown,
    NotApplicable,
}

/// Whether a driver has all three counters of throttled time; `None` if its version makes no sense.
pub fn counts_throttling(driver_version: &str) -> Option<bool> {
    Some(driver_version.split('.').next()?.parse::<u32>().ok()? >= 575)
}

/// What polling one GPU showed.
#[derive(Clone, Debug, Default)]
pub struct Polls {
    taken: u32,
    failed: u32,
    slowed: u32,
    seen: BTreeSet<Slowdown>,
}

impl Polls {
    /// `None` is a poll that got no answer.
    pub fn add(&mut self, slowdowns: Option<&[Slowdown]>) {
        self.taken += 1;
        self.failed += u32::from(slowdowns.is_none());
        self.slowed += u32::from(slowdowns.unwrap_or_default().iter().any(|reason| reason.spoils()));
        self.seen.extend(slowdowns.unwrap_or_default());
    }

    pub fn saw(&self, slowdown: Slowdown) -> bool {
        self.seen.contains(&slowdown)
    }
}

/// The hardware around and during one benchmark.
#[derive(Debug, Default)]
pub struct Watched {
    pub before: Capture,
    pub polls: BTreeMap<u16, Polls>,
    /// The longest time without a poll while the benchmark was at work.
    pub longest_gap: Duration,
    pub after: Capture,
}

impl Watched {
    /// The worst validity of any GPU, and why it is not `Valid`.
    pub fn validity(&self, driver_version: Option<&str>) -> (Validity, Option<Text>) {
        let too_old = driver_version.and_then(counts_throttling) == Some(false);
        let each: Vec<(Validity, String)> = self.before.gpus.iter().map(|state| self.of_gpu(state, too_old)).collect();
        for worst in [Validity::Invalid, Validity::Unknown, Validity::Sampled] {
            let mut notes: Vec<&str> = each.iter().filter(|gpu| gpu.0 == worst).map(|gpu| gpu.1.as_str()).collect();
            notes.dedup();
            if !notes.is_empty() {
                return (worst, Some(notes.join("; ").into()));
            }
        }
        if each.is_empty() { (Validity::Unknown, Some("no GPU was watched".into())) } else { (Validity::Valid, None) }
    }

    fn of_gpu(&self, before: &GpuState, too_old: bool) -> (Validity, String) {
        let gpu = before.gpu;
        let Some(after) = self.after.gpu(gpu) else {
            return (Validity::Unknown, format!("GPU {gpu} was not read again"));
        };
        let mut polls = self.polls.get(&gpu).cloned().unwrap_or_default();
        let polled_meanwhile = polls.taken > 0;
        [before, after].into_iter().for_each(|state| polls.add(state.slowdowns.as_deref()));
        let advances = advances(before.slowed_ns, after.slowed_ns);
        let all_read = advances.iter().all(|(_, advance)| advance.is_some());

        if let Some((reason, Some(nanoseconds @ 1..))) = advances.into_iter().max_by_key(|(_, advance)| *advance) {
            let elapsed_ms = self.after.offset_ms.saturating_sub(self.before.offset_ms).max(1);
            let percent =
                crate::Finite::new((nanoseconds as f64 / 1e4 / elapsed_ms as f64).min(100.0)).unwrap_or_default();
            let bound = if all_read { "" } else { "at least " };
            (Validity::Invalid, format!("GPU {gpu} was under {reason} for {bound}{percent:.3}% of the time"))
        } else if let Some(reason) = polls.seen.iter().find(|reason| reason.spoils()) {
            (Validity::Invalid, format!("GPU {gpu} was under {reason} in {} of {} polls", polls.slowed, polls.taken))
        } else if all_read {
            (Validity::Valid, String::new())
        } else if !too_old {
            let cause = after.unread.as_ref().or(before.unread.as_ref()).map(|cause| format!(" ({cause})"));
            (
                Validity::Unknown,
                format!("GPU {gpu} has a throttling counter that could not be read{}", cause.unwrap_or_default()),
            )
        } else if self.longest_gap > LONGEST_GAP {
            let seconds = self.longest_gap.as_secs_f64();
            (Validity::Unknown, format!("polling paused for {seconds:.1} s, and the driver has no counters"))
        } else if polled_meanwhile && polls.failed == 0 {
            (Validity::Sampled, "the driver is too old to count throttled time, and polling saw none".to_owned())
        } else {
            (Validity::Unknown, format!("GPU {gpu} could not be polled throughout, and its driver has no counters"))
        }
    }
}

/// A counter that went down was reset, or is no counter, and so was not read.
fn advances(before: Counters, after: Counters) -> [(Slowdown, Option<u64>); 3] {
    let advance = |counter: fn(Counters) -> Option<u64>| counter(after)?.checked_sub(counter(before)?);
    [
        (Slowdown::SoftwareThermal, advance(|counters| counters.software_thermal)),
        (Slowdown::HardwareThermal, advance(|counters| counters.hardware_thermal)),
        (Slowdown::PowerBrake, advance(|counters| counters.power_brake)),
    ]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::{super::capture::healthy, *};

    const NEW: Option<&str> = Some("580.95.05");
    const OLD: Option<&str> = Some("570.86.15");
    const CLEAR: Option<&[Slowdown]> = Some(&[Slowdown::PowerCap]);

    fn watched(before: [Option<u64>; 3], polled: &[Option<&[Slowdown]>], after: [Option<u64>; 3]) -> Watched {
        let capture = |offset_ms: u64, [software_thermal, hardware_thermal, power_brake]: [Option<u64>; 3]| {
            let counters = Counters { software_thermal, hardware_thermal, power_brake, power_cap: Some(offset_ms) };
            healthy(offset_ms, |state| state.slowed_ns = counters)
        };
        let mut polls = Polls::default();
        polled.iter().for_each(|poll| polls.add(*poll));
        Watched {
            before: capture(0, before),
            polls: [(0, polls)].into(),
            after: capture(2000, after),
            ..Watched::default()
        }
    }

    #[test]
    fn the_share_of_time_is_a_lower_bound_where_a_counter_is_unread() {
        let note = |last: Option<u64>| watched([Some(0); 3], &[], [Some(500_000_000), Some(0), last]).validity(NEW).1;
        assert_eq!(note(Some(0)).unwrap(), "GPU 0 was under software thermal slowdown for 25% of the time");
        assert_eq!(note(None).unwrap(), "GPU 0 was under software thermal slowdown for at least 25% of the time");
    }

    #[test]
    fn polling_stands_in_for_counters_on_old_drivers_only() {
        let uncounted =
            |polled: &[Option<&[Slowdown]>], driver| watched([None; 3], polled, [None; 3]).validity(driver).0;
        assert_eq!(uncounted(&[CLEAR], OLD), Validity::Sampled);
        assert_eq!(uncounted(&[CLEAR, Some(&[Slowdown::PowerBrake])], OLD), Validity::Invalid);
        for unknown in
            [uncounted(&[CLEAR, None], OLD), uncounted(&[], OLD), uncounted(&[CLEAR], NEW), uncounted(&[CLEAR], None)]
        {
            assert_eq!(unknown, Validity::Unknown);
        }
    }

    #[test]
    fn a_long_pause_in_polling_matters_only_without_counters() {
        let paused = |seconds: u64, counters: [Option<u64>; 3], driver| {
            let longest_gap = Duration::from_secs(seconds);
            Watched { longest_gap, ..watched(counters, &[CLEAR], counters) }.validity(driver).0
        };
        assert_eq!([paused(5, [None; 3], OLD), paused(6, [None; 3], OLD)], [Validity::Sampled, Validity::Unknown]);
        assert_eq!(paused(6, [Some(1); 3], NEW), Validity::Valid);
    }

    #[test]
    fn a_reason_that_was_seen_outweighs_still_counters() {
        let seen = watched([Some(1); 3], &[Some(&[Slowdown::HardwareThermal])], [Some(1); 3]);
        assert_eq!(seen.validity(NEW).0, Validity::Invalid);
        assert_eq!(Watched::default().validity(NEW).0, Validity::Unknown);
    }

    #[test]
    fn each_of_the_three_reasons_spoils_a_poll() {
        for reason in [Slowdown::SoftwareThermal, Slowdown::HardwareThermal, Slowdown::PowerBrake] {
            assert_eq!(watched([None; 3], &[Some(&[reason])], [None; 3]).validity(OLD).0, Validity::Invalid);
        }
    }

    #[test]
    fn the_worst_gpu_decides() {
        let beside_one_not_read_again = |poll: Option<&[Slowdown]>| {
            let mut watched = watched([None; 3], &[poll], [None; 3]);
            watched.before.gpus.push(GpuState { gpu: 1, ..GpuState::default() });
            watched.validity(OLD).0
        };
        assert_eq!(beside_one_not_read_again(CLEAR), Validity::Unknown);
        assert_eq!(beside_one_not_read_again(Some(&[Slowdown::PowerBrake])), Validity::Invalid);
    }

    fn counters() -> impl Strategy<Value = [Option<u64>; 3]> {
        prop::array::uniform3(prop_oneof![1 => Just(None), 6 => Just(Some(1)), 1 => Just(Some(2))])
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_three_counters_read_twice_and_still_are_valid(before in counters(), after in counters()) {
            let validity = watched(before, &[CLEAR], after).validity(NEW).0;
            let advanced = before.iter().zip(after).any(|(before, after)| before.is_some() && after > *before);
            prop_assert_eq!(validity == Validity::Valid, before == after && !before.contains(&None));
            prop_assert_eq!(validity == Validity::Invalid, advanced);
        }
    }
}

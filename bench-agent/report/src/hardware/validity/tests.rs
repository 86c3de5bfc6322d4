use proptest::prelude::*;

use super::{super::capture::healthy, Validity::*, *};

const NEW: Option<&str> = Some("580.95.05");
const OLD: Option<&str> = Some("570.86.15");
const CLEAR: Option<&[Slowdown]> = Some(&[Slowdown::PowerCap]);

/// Two seconds on a card that is at its temperature limit.
fn watched(before: [Option<u64>; 3], polled: &[Option<&[Slowdown]>], after: [Option<u64>; 3]) -> Watched {
    watched_at(Some(0), before, polled, after)
}

fn watched_at(
    margin_celsius: Option<i16>,
    before: [Option<u64>; 3],
    polled: &[Option<&[Slowdown]>],
    after: [Option<u64>; 3],
) -> Watched {
    let capture = |offset_ms: u64, [software_thermal, hardware_thermal, power_brake]: [Option<u64>; 3]| {
        let counters = Counters { software_thermal, hardware_thermal, power_brake, power_cap: Some(offset_ms) };
        healthy(offset_ms, |state| *state = GpuState { slowed_ns: counters, margin_celsius, ..state.clone() })
    };
    let mut polls = Polls::default();
    polled.iter().for_each(|poll| polls.add(&GpuState { slowdowns: poll.map(Vec::from), ..GpuState::default() }));
    Watched {
        before: capture(0, before),
        polls: [(0, polls)].into(),
        after: capture(2000, after),
        ..Watched::default()
    }
}

fn finding(watched: &Watched, driver: Option<&str>) -> Finding {
    watched.finding(&Environment { driver_version: driver.map(Into::into), ..Environment::default() })
}

fn validity(watched: &Watched, driver: Option<&str>) -> Validity {
    finding(watched, driver).validity
}

#[test]
fn the_share_of_time_is_a_lower_bound_where_a_counter_is_unread() {
    let note = |last| finding(&watched([Some(0); 3], &[], [Some(500_000_000), Some(0), last]), NEW).note.unwrap();
    assert_eq!(note(Some(0)), "GPU 0 was under software thermal slowdown for 25% of the time");
    assert_eq!(note(None), "GPU 0 was under software thermal slowdown for at least 25% of the time");
}

#[test]
fn polling_stands_in_for_the_counters_of_an_old_driver() {
    let uncounted = |polled: &[Option<&[Slowdown]>], driver| validity(&watched([None; 3], polled, [None; 3]), driver);
    assert_eq!(uncounted(&[CLEAR], OLD), Sampled);
    assert_eq!(uncounted(&[CLEAR, Some(&[Slowdown::PowerBrake])], OLD), Invalid);
    assert_eq!(
        [uncounted(&[CLEAR, None], OLD), uncounted(&[], OLD), uncounted(&[CLEAR], NEW), uncounted(&[CLEAR], None)],
        [Unknown; 4]
    );
}

#[test]
fn counters_that_are_refused_throughout_are_as_those_of_an_old_driver() {
    let mut uncounted = watched([None; 3], &[CLEAR], [None; 3]);
    uncounted.after.gpus[0].counters_refused = true;
    assert_eq!(validity(&uncounted, NEW), Unknown);
    uncounted.before.gpus[0].counters_refused = true;
    assert_eq!(validity(&uncounted, NEW), Sampled);
}

#[test]
fn only_a_vgpu_may_say_nothing_of_throttling() {
    let mut mute = watched([None; 3], &[None], [None; 3]);
    for capture in [&mut mute.before, &mut mute.after] {
        capture.gpus[0] = GpuState { counters_refused: true, ..GpuState::default() };
    }
    let on = |vgpu| mute.finding(&Environment { gpus: vec![Gpu { vgpu, ..Gpu::default() }], ..Environment::default() });
    assert_eq!([on(true).validity, on(false).validity], [Sampled, Unknown]);
}

#[test]
fn software_thermal_time_is_weighed_by_how_hot_the_card_was() {
    let seen: Option<&[Slowdown]> = Some(&[Slowdown::SoftwareThermal]);
    let of = |margin, milliseconds: u64, poll| {
        let after = [Some(milliseconds * 1_000_000), Some(0), Some(0)];
        let Finding { validity, heat_unconfirmed, .. } =
            finding(&watched_at(margin, [Some(0); 3], &[poll], after), NEW);
        (validity, heat_unconfirmed)
    };
    assert_eq!(of(Some(10), 19, CLEAR), (Sampled, false));
    assert_eq!(of(Some(9), 19, CLEAR), (Invalid, false));
    assert_eq!([of(Some(10), 20, CLEAR), of(Some(10), 19, seen), of(None, 19, CLEAR)], [(Invalid, true); 3]);
    assert_eq!(of(Some(10), 19, None), (Unknown, false));
}

#[test]
fn the_other_two_counters_are_strict_on_a_cold_card() {
    for after in [[Some(1_000_000_000), Some(1), Some(0)], [Some(1), Some(0), Some(1)]] {
        let found = finding(&watched_at(Some(60), [Some(0); 3], &[CLEAR], after), NEW);
        assert_eq!((found.validity, found.heat_unconfirmed), (Invalid, false));
    }
}

#[test]
fn a_long_pause_in_polling_matters_only_without_counters() {
    let paused = |seconds: u64, counters: [Option<u64>; 3], driver| {
        let longest_gap = Duration::from_secs(seconds);
        validity(&Watched { longest_gap, ..watched(counters, &[CLEAR], counters) }, driver)
    };
    assert_eq!([paused(5, [None; 3], OLD), paused(6, [None; 3], OLD)], [Sampled, Unknown]);
    assert_eq!(paused(6, [Some(1); 3], NEW), Valid);
}

#[test]
fn a_reason_that_was_seen_outweighs_still_counters() {
    for reason in [Slowdown::SoftwareThermal, Slowdown::HardwareThermal, Slowdown::PowerBrake] {
        assert_eq!(validity(&watched([Some(1); 3], &[Some(&[reason])], [Some(1); 3]), NEW), Invalid);
    }
    assert_eq!(validity(&Watched::default(), NEW), Unknown);
}

#[test]
fn the_worst_gpu_decides() {
    let beside_one_not_read_again = |poll: Option<&[Slowdown]>| {
        let mut watched = watched([None; 3], &[poll], [None; 3]);
        watched.before.gpus.push(GpuState { gpu: 1, ..GpuState::default() });
        validity(&watched, OLD)
    };
    assert_eq!(beside_one_not_read_again(CLEAR), Unknown);
    assert_eq!(beside_one_not_read_again(Some(&[Slowdown::PowerBrake])), Invalid);
}

fn counters() -> impl Strategy<Value = [Option<u64>; 3]> {
    prop::array::uniform3(prop_oneof![1 => Just(None), 6 => Just(Some(1)), 1 => Just(Some(2))])
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn only_three_counters_read_twice_and_still_are_valid(before in counters(), after in counters(), margin in 0..20_i16) {
        let validity = validity(&watched_at(Some(margin), before, &[CLEAR], after), NEW);
        let advanced = |counter: usize| before[counter].is_some() && after[counter] > before[counter];
        prop_assert_eq!(validity == Valid, before == after && !before.contains(&None));
        prop_assert_eq!(validity == Invalid, (advanced(0) && margin < 10) || advanced(1) || advanced(2));
    }
}

#[test]
fn a_slowdown_that_only_polls_saw_is_told_by_their_count() {
    let seen = watched([None; 3], &[CLEAR, Some(&[Slowdown::PowerBrake])], [None; 3]);
    assert_eq!(finding(&seen, OLD).note.unwrap(), "GPU 0 was under power brake in 1 of 4 polls");
}

#[test]
fn an_amd_card_has_two_counters() {
    let on_amd = Environment { gpus: vec![Gpu { vendor: Vendor::Amd, ..Gpu::default() }], ..Environment::default() };
    let of = |after| watched([None, Some(0), Some(0)], &[CLEAR], after).finding(&on_amd).validity;
    assert_eq!([of([None, Some(0), Some(0)]), of([None, Some(1), Some(0)])], [Valid, Invalid]);
}

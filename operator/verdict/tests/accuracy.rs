//! The first runs of the accuracy benchmark's small cases, which show a gross loss of accuracy in seconds.

#[path = "../benches/accuracy/cases.rs"]
mod cases;
#[path = "../benches/accuracy/fleet.rs"]
mod fleet;
#[path = "../benches/accuracy/pairs.rs"]
mod pairs;
#[path = "../benches/accuracy/random.rs"]
mod random;

fn check(start: &str, runs: usize) {
    let runs = if std::env::var_os("ASSAY_QUICK").is_some() { runs.div_ceil(5).max(5) } else { runs };
    let cases: Vec<cases::Case> = cases::all().into_iter().filter(|case| case.name.starts_with(start)).collect();
    assert!(!cases.is_empty());
    for case in cases {
        let shares = case.run(runs.min(case.runs));
        assert!(case.aim.is_met(shares, 2.0 / runs as f64), "{}: {shares:?} for {}", case.name, case.aim);
    }
}

#[test]
fn comparisons_meet_their_aims() {
    check("compare on 1:", 25);
}

#[test]
fn pooled_comparisons_meet_their_aims() {
    check("compare on 4: identical builds, 3% luck, a single key", 200);
    check("compare on 16: 10% drop at large sizes", 5);
    check("compare on 16: 2% drop", 5);
}

#[test]
fn small_fleets_meet_their_aims() {
    check("fleet of 4 ", 100);
    check("fleet of 12 ", 100);
}

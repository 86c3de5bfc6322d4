//! Before: whether speed may be measured.

use super::{Admission, Capture, Fabric, GpuState, Policy, Slowdown};
use crate::{Cause, Environment, Problem, Sharing, Text, Vendor};

/// An idle GPU shows a few MiB in use, and the smallest CUDA context takes more than this.
const IDLE_MIB: u32 = 64;
/// AMD's driver counts its own memory, some 300 MiB on an Instinct card.
const AMD_IDLE_MIB: u32 = 512;
/// Monitoring alone can show a few percent.
const BUSY_PERCENT: u32 = 10;
const CLEARLY_BUSY_PERCENT: u32 = 50;

/// Every concern about the state at the start, each with its weight.
#[derive(Debug, Default)]
pub struct Admitted {
    concerns: Vec<(Admission, String)>,
}

/// The GPUs must not yet have been touched, so that every process on them is foreign.
pub fn admit(policy: &Policy, sharing: Sharing, environment: &Environment, capture: &Capture) -> Admitted {
    let mut admitted = Admitted::default();
    for state in &capture.gpus {
        let neighbours = neighbours(policy, sharing, environment.vendor(), state);
        let found = [slowdowns(state), starting_fabric(state), neighbours, gpu_heat(policy, state)];
        let named = |(weight, concern): Concern| (weight, format!("{} {concern}", environment.gpu_name(state.gpu)));
        admitted.concerns.extend(found.into_iter().flatten().map(named));
    }
    let chassis = policy.chassis_ceiling_celsius.and_then(|ceiling| heat(policy, capture.chassis_celsius, ceiling));
    admitted.concerns.extend(chassis.map(|(weight, concern)| (weight, format!("the chassis {concern}"))));
    if policy.suppress_refusal {
        for (weight, concern) in admitted.concerns.iter_mut().filter(|(weight, _)| *weight == Admission::Refuse) {
            *weight = Admission::Warn;
            concern.push_str(" (measured all the same, under suppressRefusal)");
        }
    }
    admitted
}

/// The concerns that hold whoever is using the GPUs: slowdowns that are active, and heat.
pub fn distress(policy: &Policy, environment: &Environment, capture: &Capture) -> Vec<Text> {
    let each = capture.gpus.iter().flat_map(|state| {
        let heat = state.ceiling_celsius.and(state.celsius).and_then(|_| gpu_heat(policy, state));
        let found = [state.slowdowns.as_ref().and_then(|_| slowdowns(state)), heat];
        found.into_iter().flatten().map(|(_, concern)| format!("{} {concern}", environment.gpu_name(state.gpu)).into())
    });
    each.collect()
}

/// Whether speed is refused for heat or a slowdown of GPUs that nobody is using.
pub fn is_too_hot_to_start(policy: &Policy, capture: &Capture) -> bool {
    let chassis = policy.chassis_ceiling_celsius.and_then(|ceiling| heat(policy, capture.chassis_celsius, ceiling));
    let of_gpus = capture.gpus.iter().flat_map(|state| [slowdowns(state), gpu_heat(policy, state)]);
    !capture.gpus.iter().any(GpuState::is_in_use)
        && of_gpus.chain([chassis]).flatten().any(|(weight, _)| weight == Admission::Refuse)
}

impl Admitted {
    pub fn admission(&self) -> Admission {
        self.concerns.iter().map(|(weight, _)| *weight).max().unwrap_or(Admission::Proceed)
    }

    pub fn concerns(&self) -> impl Iterator<Item = &str> {
        self.concerns.iter().map(|(_, concern)| concern.as_str())
    }

    /// What becomes of each speed benchmark, if it may not run.
    pub fn refusal(&self) -> Option<Problem> {
        let refusing = self.concerns.iter().filter(|(weight, _)| *weight == Admission::Refuse);
        let causes: Vec<&str> = refusing.map(|(_, concern)| concern.as_str()).collect();
        let message = format!("refused, since {}. Measure again once that has passed", causes.join("; "));
        (!causes.is_empty()).then(|| Problem::new(Cause::HardwareRefused, message))
    }
}

impl GpuState {
    pub fn is_busy(&self) -> bool {
        self.busy_percent >= Some(BUSY_PERCENT)
    }

    /// After a job has crashed, utilization can stay at 100% on a card that nobody holds.
    fn holds_no_context(&self) -> bool {
        self.used_mib.is_some_and(|used| used <= IDLE_MIB)
    }

    /// Whether anything shows another user, in a capture from before the GPU was touched.
    pub fn is_in_use(&self) -> bool {
        (self.is_busy() && !self.holds_no_context()) || self.processes > Some(0) || self.used_mib > Some(IDLE_MIB)
    }
}

type Concern = (Admission, String);

fn warn(concern: impl Into<String>) -> Option<Concern> {
    Some((Admission::Warn, concern.into()))
}

fn slowdowns(state: &GpuState) -> Option<Concern> {
    let Some(active) = &state.slowdowns else { return warn("does not say whether its clocks are held down") };
    let spoiling: Vec<String> = active.iter().filter(|reason| reason.spoils()).map(Slowdown::to_string).collect();
    if !spoiling.is_empty() {
        return Some((Admission::Refuse, format!("is under {}", spoiling.join(" and "))));
    }
    warn(format!("shows a {}", active.iter().find(|reason| **reason == Slowdown::Unexplained)?))
}

/// CUDA cannot start meanwhile. It is no fault, since a node that has just booted shows it too.
fn starting_fabric(state: &GpuState) -> Option<Concern> {
    let concern = "has not yet joined its NVLink fabric (if that lasts, start nvidia-fabricmanager)";
    (state.fabric == Some(Fabric::Starting)).then(|| (Admission::Refuse, concern.to_owned()))
}

fn neighbours(policy: &Policy, sharing: Sharing, vendor: Vendor, state: &GpuState) -> Option<Concern> {
    let allowed = policy.max_foreign_processes;
    let idle_mib = if vendor.is_nvidia() { IDLE_MIB } else { AMD_IDLE_MIB };
    // No recording shows what an idle AMD card reads, so there only a visible process refuses.
    let must_be_idle = allowed == 0 && sharing == Sharing::Exclusive && vendor.is_nvidia();
    match (state.processes, state.used_mib, state.busy_percent) {
        (Some(0), Some(used), Some(busy @ BUSY_PERCENT..)) if state.holds_no_context() => {
            warn(format!("reads {busy}% busy with {used} MiB in use, as a card can after a job has crashed"))
        }
        // The driver hides the processes of other containers.
        (None | Some(0), _, Some(busy @ CLEARLY_BUSY_PERCENT..)) if must_be_idle => {
            Some((Admission::Refuse, format!("is {busy}% busy with no visible process (maxForeignProcesses is 0)")))
        }
        (None, ..) => warn("does not say which processes use it"),
        (Some(seen @ 1..), ..) if sharing != Sharing::Exclusive => warn(format!("is shared with {}", processes(seen))),
        (Some(seen), ..) if seen > allowed => {
            Some((Admission::Refuse, format!("is in use by {} (maxForeignProcesses is {allowed})", processes(seen))))
        }
        (Some(0), Some(used), _) if used > idle_mib => warn(format!("has {used} MiB in use by no visible process")),
        (Some(0), _, Some(busy @ BUSY_PERCENT..)) => warn(format!("is {busy}% busy with no visible process")),
        (Some(0), None, _) => warn("does not say how much of its memory is in use"),
        _ => None,
    }
}

fn processes(count: u16) -> String {
    format!("{count} other process{}", if count == 1 { "" } else { "es" })
}

fn gpu_heat(policy: &Policy, state: &GpuState) -> Option<Concern> {
    match policy.gpu_ceiling_celsius.or(state.ceiling_celsius) {
        Some(ceiling) => heat(policy, state.celsius, ceiling),
        None => warn("has no known temperature ceiling; set gpuCeilingCelsius"),
    }
}

fn heat(policy: &Policy, celsius: Option<u16>, ceiling: u16) -> Option<Concern> {
    let Some(celsius) = celsius else { return warn("has no readable temperature") };
    let weight = if policy.temperature_gate { Admission::Refuse } else { Admission::Warn };
    (celsius > ceiling).then(|| (weight, format!("is at {celsius} °C, over its ceiling of {ceiling} °C")))
}

#[cfg(test)]
mod tests {
    use Admission::*;

    use super::{super::capture::healthy, *};

    fn admitted(policy: &Policy, change: impl FnOnce(&mut GpuState)) -> Admitted {
        admit(policy, Sharing::Exclusive, &Environment::default(), &healthy(0, change))
    }

    #[test]
    fn each_state_has_its_weight() {
        type Change = fn(&mut GpuState);
        let cases: [(Change, Admission); 20] = [
            (|_| {}, Proceed),
            (|state| state.slowdowns = Some(vec![Slowdown::PowerCap]), Proceed),
            (|state| state.celsius = Some(87), Proceed),
            (|state| state.celsius = Some(88), Warn),
            (|state| state.celsius = None, Warn),
            (|state| state.ceiling_celsius = None, Warn),
            (|state| state.slowdowns = None, Warn),
            (|state| state.slowdowns = Some(vec![Slowdown::Unexplained]), Warn),
            (|state| state.processes = None, Warn),
            (|state| state.used_mib = Some(64), Proceed),
            (|state| state.used_mib = Some(65), Warn),
            (|state| state.used_mib = None, Warn),
            (|state| (state.busy_percent, state.used_mib) = (Some(10), None), Warn),
            (|state| state.busy_percent = Some(49), Warn),
            (|state| (state.busy_percent, state.used_mib) = (Some(50), Some(500)), Refuse),
            (|state| (state.busy_percent, state.processes) = (Some(90), None), Refuse),
            (|state| state.busy_percent = Some(100), Warn),
            (|state| state.fabric = Some(Fabric::Starting), Refuse),
            (|state| state.processes = Some(1), Refuse),
            (|state| state.slowdowns = Some(vec![Slowdown::PowerCap, Slowdown::PowerBrake]), Refuse),
        ];
        for (case, (change, expected)) in cases.into_iter().enumerate() {
            let admitted = admitted(&Policy::default(), change);
            assert_eq!((admitted.admission(), admitted.refusal().is_some()), (expected, expected == Refuse), "{case}");
        }
    }

    #[test]
    fn heat_refuses_only_behind_the_gate() {
        let gated = Policy { temperature_gate: true, ..Policy::default() };
        assert_eq!(admitted(&Policy { gpu_ceiling_celsius: Some(39), ..gated.clone() }, |_| {}).admission(), Refuse);
        assert_eq!(
            admitted(&Policy { chassis_ceiling_celsius: Some(29), ..gated.clone() }, |_| {}).admission(),
            Refuse
        );
        assert_eq!(admitted(&gated, |state| state.celsius = None).admission(), Warn);
    }

    #[test]
    fn neighbours_may_be_allowed_or_expected() {
        let capture = healthy(0, |state| (state.processes, state.used_mib) = (Some(2), Some(900)));
        let lenient = Policy { max_foreign_processes: 2, ..Policy::default() };
        assert_eq!(admit(&lenient, Sharing::Exclusive, &Environment::default(), &capture).admission(), Proceed);
        assert_eq!(
            admit(&Policy::default(), Sharing::TimeSlicing, &Environment::default(), &capture).admission(),
            Warn
        );
        let hidden = healthy(0, |state| (state.busy_percent, state.used_mib) = (Some(100), Some(900)));
        assert_eq!(admit(&lenient, Sharing::Exclusive, &Environment::default(), &hidden).admission(), Warn);
        assert_eq!(admit(&Policy::default(), Sharing::Mps, &Environment::default(), &hidden).admission(), Warn);
    }

    #[test]
    fn a_gpu_is_in_use_if_it_has_a_process_or_holds_memory() {
        let is_in_use = |processes, used_mib, busy_percent| {
            GpuState { processes: Some(processes), used_mib, busy_percent: Some(busy_percent), ..GpuState::default() }
                .is_in_use()
        };
        assert!(is_in_use(1, Some(1), 0) && is_in_use(0, Some(65), 0) && is_in_use(0, None, 10));
        assert!(!is_in_use(0, Some(64), 100) && !is_in_use(0, None, 9));
        let refusal = admitted(&Policy::default(), |state| state.processes = Some(2)).refusal().unwrap();
        assert!(refusal.message.contains("in use by 2 other processes"));
    }

    #[test]
    fn heat_that_only_warns_is_told_and_is_no_breakdown() {
        let hot = healthy(0, |state| state.celsius = Some(99));
        assert!(!is_too_hot_to_start(&Policy::default(), &hot));
        assert!(is_too_hot_to_start(&Policy { temperature_gate: true, ..Policy::default() }, &hot));
        let told = distress(&Policy::default(), &Environment::default(), &hot);
        assert_eq!(told, ["GPU 0 is at 99 °C, over its ceiling of 87 °C"]);
    }

    #[test]
    fn a_suppressed_refusal_says_so_and_keeps_every_concern() {
        let policy = Policy { suppress_refusal: true, ..Policy::default() };
        let admitted = admitted(&policy, |state| (state.processes, state.celsius) = (Some(1), Some(99)));
        let concerns: Vec<&str> = admitted.concerns().collect();
        assert_eq!((admitted.admission(), concerns.len()), (Warn, 2));
        assert!(concerns[0].contains("suppressRefusal") && concerns[1].contains("99 °C"), "{concerns:?}");
    }
}

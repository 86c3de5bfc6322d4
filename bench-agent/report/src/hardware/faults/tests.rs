use FaultKind::*;

use super::*;
use crate::{
    Link,
    hardware::{Admission, Capture, Fabric, NvLinks, RecoveryAction, XgmiLinks, capture::healthy, remarks},
};

type Change = fn(&mut GpuState);

struct Node {
    gpus: Vec<Gpu>,
    record: Record,
}

impl Node {
    /// One GPU for each value, which `change` applies at both ends of a run of half a minute.
    fn of<T: Copy>(model: &str, values: &[T], change: impl Fn(&mut GpuState, T)) -> Self {
        let max_link = Some(Link { generation: 5, width: 16 });
        let gpus = (0..values.len() as u16).map(|index| Gpu { index, model: model.into(), max_link, ..Gpu::default() });
        let state = |(value, gpu): (&T, u16)| GpuState { gpu, ..healthy(0, |it| change(it, *value)).gpus.remove(0) };
        let before = Capture { gpus: values.iter().zip(0..).map(state).collect(), ..Capture::default() };
        let after = Capture { offset_ms: 30_000, ..before.clone() };
        Self { gpus: gpus.collect(), record: Record { admission: Admission::Proceed, before, after } }
    }

    fn one(at_start: Change, at_end: Change) -> Self {
        let mut node = Self::of("X", &[0], |_, _| {});
        at_start(&mut node.record.before.gpus[0]);
        at_end(&mut node.record.after.gpus[0]);
        node
    }

    fn with_links(links: &[(u8, u8)]) -> Self {
        Self::of("X", links, |state, (generation, width)| state.link_under_load = Some(Link { generation, width }))
    }

    fn with_nvlinks(model: &str, total: u8, active: &[u8]) -> Self {
        Self::of(model, active, |state, active| state.nvlinks = nvlinks(total, active, 0))
    }

    fn of_amd(mut self) -> Self {
        self.gpus.iter_mut().for_each(|gpu| gpu.vendor = Vendor::Amd);
        self
    }

    fn message(&self) -> String {
        faults(&Policy::default(), &self.gpus, &self.record)[0].message.to_string()
    }

    fn kinds(&self) -> Vec<FaultKind> {
        faults(&Policy::default(), &self.gpus, &self.record).iter().map(|fault| fault.kind).collect()
    }

    fn blamed_under(&self, policy: &Policy) -> Vec<u16> {
        faults(policy, &self.gpus, &self.record).iter().filter_map(|fault| fault.gpu).collect()
    }

    fn blamed(&self) -> Vec<u16> {
        self.blamed_under(&Policy::default())
    }

    fn remarks(&self) -> String {
        remarks(&Policy::default(), &self.gpus, &self.record).iter().map(|remark| format!("{remark}\n")).collect()
    }
}

fn nvlinks(total: u8, active: u8, errors: u64) -> Option<NvLinks> {
    Some(NvLinks { total, active, errors: Some(errors), ..NvLinks::default() })
}

#[test]
fn a_fault_counts_at_either_end_of_the_run() {
    let cases: [(Change, FaultKind); 13] = [
        (|state| state.lost = true, MissingGpus),
        (|state| state.ecc_errors = Some(1), EccErrors),
        (|state| state.remap_pending = Some(true), RowRemap),
        (|state| state.remap_failed = Some(true), RowRemap),
        (|state| state.retirement_pending = Some(true), MemoryRepair),
        (|state| state.repair_pending = Some(true), MemoryRepair),
        (|state| state.unrepairable = Some(true), MemoryRepair),
        (|state| state.sram_limit_passed = Some(true), MemoryRepair),
        (|state| state.recovery_action = Some(RecoveryAction::Reset), RecoveryNeeded),
        (|state| state.recovery_action = Some(RecoveryAction::Other), RecoveryNeeded),
        (|state| state.fabric = Some(Fabric::NotStarted), NvLinkFabricUnhealthy),
        (|state| state.fabric = Some(Fabric::Failed), NvLinkFabricUnhealthy),
        (|state| state.fabric = Some(Fabric::Unhealthy), NvLinkFabricUnhealthy),
    ];
    for (change, kind) in cases {
        assert_eq!(Node::one(change, |_| {}).kinds(), [kind]);
        assert_eq!(Node::one(|_| {}, change).kinds(), [kind]);
    }
}

#[test]
fn what_healthy_cards_show_is_no_fault() {
    let cases: [Change; 5] = [
        |_| {},
        |state| state.repairs_done = Some(3),
        |state| state.fabric = Some(Fabric::Starting),
        |state| state.fabric = Some(Fabric::Limited),
        |state| state.nvlinks = nvlinks(18, 18, 500),
    ];
    for change in cases {
        assert_eq!(Node::one(change, change).kinds(), []);
    }
}

#[test]
fn only_a_fatal_xid_is_the_cards_fault() {
    for fatal in [48, 64, 74, 79, 95, 119, 120, 140] {
        assert_eq!(Node::of("X", &[fatal], |state, fatal| state.xids = Some(vec![45, fatal])).kinds(), [FatalXid]);
    }
    let harmless = Node::one(|_| {}, |state| state.xids = Some(vec![31, 94]));
    assert_eq!(harmless.kinds(), []);
    assert!(harmless.remarks().contains("Xid 31, which a program causes") && harmless.remarks().contains("Xid 94;"));
}

#[test]
fn errors_of_links_are_judged_by_their_rise() {
    let rise = Node::one(|state| state.nvlinks = nvlinks(6, 6, 7), |state| state.nvlinks = nvlinks(6, 6, 8));
    assert_eq!(rise.kinds(), [NvLinkErrors]);
    assert_eq!(Node::one(|_| {}, |state| state.pcie_replays = Some(230)).kinds(), []);
    let mut storm = Node::one(|_| {}, |state| state.pcie_replays = Some(231));
    assert_eq!(storm.kinds(), [PcieReplays]);
    storm.record.after.offset_ms = 600_000;
    assert_eq!(storm.kinds(), []);
}

#[test]
fn a_pcie_link_is_held_against_its_siblings_and_not_its_maximum() {
    let alike = Node::with_links(&[(4, 8); 4]);
    assert!(alike.blamed().is_empty() && alike.remarks().contains("Gen4 x8 of Gen5 x16"), "{}", alike.remarks());
    assert_eq!(Node::with_links(&[(4, 8), (4, 4)]).blamed(), [1]);
    assert_eq!(Node::with_links(&[(5, 16), (3, 16), (5, 8), (5, 16)]).blamed(), [1, 2]);
    assert!(Node::with_links(&[(5, 16), (5, 8), (5, 8), (5, 8)]).blamed().is_empty());
    let mut mixed = Node::with_links(&[(5, 16), (3, 8)]);
    mixed.gpus[1].model = "Y".into();
    assert!(mixed.blamed().is_empty());
}

#[test]
fn a_declared_link_takes_the_place_of_the_siblings() {
    let eight_lanes = Policy { link_width: Some(8), ..Policy::default() };
    assert_eq!(Node::with_links(&[(4, 16), (4, 16), (4, 8), (4, 4)]).blamed_under(&eight_lanes), [3]);
    let fifth = Policy { link_generation: Some(5), ..Policy::default() };
    assert_eq!(Node::with_links(&[(4, 8), (4, 8)]).blamed_under(&fifth), [0, 1]);
}

#[test]
fn an_idle_link_is_judged_by_its_width_among_links_that_are_as_idle() {
    let idle = |links: &[(u8, u8)]| {
        Node::of("X", links, |state, (generation, width)| state.link = Some(Link { generation, width })).blamed()
    };
    assert!(idle(&[(3, 8), (1, 8), (3, 8)]).is_empty() && idle(&[(4, 16), (1, 8), (4, 16)]).is_empty());
    assert_eq!([idle(&[(1, 8), (1, 4)]), idle(&[(1, 8), (3, 4)])], [[1], [1]]);
}

#[test]
fn a_missing_nvlink_fails_the_gpu_that_lacks_the_most_first() {
    assert_eq!(Node::with_nvlinks("H100 HBM3", 18, &[18, 17]).blamed(), [1]);
    assert_eq!(Node::with_nvlinks("H100 HBM3", 18, &[18, 18, 0, 18]).blamed(), [2]);
    assert_eq!(Node::with_nvlinks("A100-SXM4", 12, &[12, 11, 11, 12]).blamed(), [1, 2]);
    assert_eq!(Node::with_nvlinks("V100-SXM2", 6, &[5, 6, 0, 4]).blamed(), [2, 3, 0]);
    assert_eq!(Node::with_nvlinks("H100 NVL", 18, &[12, 12, 12, 8]).blamed(), [3]);
    let dropped = Node::one(|state| state.nvlinks = nvlinks(6, 6, 0), |state| state.nvlinks = nvlinks(6, 5, 0));
    assert_eq!(dropped.kinds(), [NvLinkDown]);
}

#[test]
fn links_that_are_down_by_design_fail_nothing() {
    // Half of a mesh of eight, as a virtual machine gets it.
    assert!(Node::with_nvlinks("V100-SXM2", 6, &[4, 4, 5, 5]).blamed().is_empty());
    assert!(Node::with_nvlinks("V100-SXM2", 6, &[4, 5]).blamed().is_empty());
    assert!(Node::with_nvlinks("H100 PCIe", 18, &[12, 12]).blamed().is_empty());
    assert_eq!(Node::with_nvlinks("H100 PCIe", 18, &[0, 0]).remarks(), "");
    let odd_one_out = Node::with_nvlinks("A100 80GB PCIe", 12, &[12, 12, 0]);
    assert!(odd_one_out.blamed().is_empty() && odd_one_out.remarks().contains("no NVLink is up on GPU 2"));
    let mut split = Node::with_nvlinks("A100-SXM4", 12, &[12, 12, 0]);
    split.gpus[2].mig_profile = Some("1g.10gb".into());
    assert!(split.blamed().is_empty());
}

#[test]
fn what_was_not_read_is_named_and_is_no_fault() {
    assert_eq!(Node::one(|_| {}, |_| {}).remarks(), "");
    let cases: [(Change, &str); 6] = [
        (|state| state.ecc_errors = None, "ECC errors"),
        (|state| state.remap_failed = None, "row remapping"),
        (|state| state.recovery_action = None, "recovery actions"),
        (|state| state.pcie_replays = None, "PCIe replays"),
        (|state| state.nvlinks = Some(NvLinks { active: 1, ..NvLinks::default() }), "NVLink errors"),
        (|state| state.xids = None, "Xid errors"),
    ];
    for (change, what) in cases {
        let node = Node::one(change, change);
        assert!(node.kinds().is_empty() && node.remarks().starts_with(what), "{}", node.remarks());
        assert!(Node::one(|_| {}, change).remarks().starts_with(what));
    }
    assert_eq!(Node::with_nvlinks("X", 6, &[6]).remarks(), "");
}

#[test]
fn a_gpu_that_stops_answering_is_not_one_that_never_had_ecc() {
    let is_silent = |at_start: Change, at_end: Change| {
        let node = Node::one(at_start, at_end);
        silence(&node.gpus, &node.record).is_some()
    };
    let no_ecc: Change = |state| state.ecc_errors = None;
    let mute: Change = |state| *state = GpuState::default();
    assert!(is_silent(|_| {}, no_ecc) && is_silent(no_ecc, |state| state.remap_failed = None) && is_silent(mute, mute));
    assert!(is_silent(|state| state.nvlinks = nvlinks(6, 6, 0), |_| {}));
    assert!(!is_silent(|_| {}, |_| {}) && !is_silent(no_ecc, no_ecc) && !is_silent(no_ecc, |_| {}));
    assert!(!is_silent(mute, |state| (state.celsius, state.used_mib) = (None, None)));
    assert!(!is_silent(mute, |state| (state.used_mib, state.slowdowns) = (None, None)));
}

#[test]
fn a_message_says_when_errors_arose_and_what_to_do() {
    let one_error: Change = |state| state.ecc_errors = Some(1);
    assert!(Node::one(one_error, one_error).message().contains("since the driver loaded: 1."));
    assert!(Node::one(one_error, |state| state.ecc_errors = Some(3)).message().contains("during the run: 2."));
    assert!(Node::with_links(&[(4, 8), (4, 4)]).message().contains("siblings have 8 PCIe lanes. Reseat the card"));
}

#[test]
fn an_idle_link_is_remarked_on_only_for_its_width() {
    let idle =
        |width| Node::of("X", &[width], |state, width| state.link = Some(Link { generation: 1, width })).remarks();
    assert!(idle(8).contains("(x8 of Gen5 x16)") && idle(16).is_empty());
}

#[test]
fn an_amd_card_fails_only_for_what_arose_during_the_run_or_awaits_repair() {
    let with_errors = |before, after| {
        let mut node = Node::of("X", &[before], |state, errors| state.ecc_errors = errors).of_amd();
        node.record.after.gpus[0].ecc_errors = after;
        (node.kinds(), node.remarks().contains("uncorrectable ECC errors"))
    };
    assert_eq!(with_errors(Some(1), Some(2)), (vec![EccErrors], false));
    assert_eq!([with_errors(Some(1), Some(1)), with_errors(None, Some(1))], [(vec![], true), (vec![], true)]);
    assert_eq!(Node::one(|state| state.retirement_pending = Some(true), |_| {}).of_amd().kinds(), [MemoryRepair]);

    let unretired = Node::one(|_| {}, |state| state.unrepairable = Some(true)).of_amd();
    assert!(unretired.kinds().is_empty() && unretired.remarks().contains("could not retire"));
    assert!(!Node::one(|_| {}, |_| {}).of_amd().remarks().contains("only warns"));
}

#[test]
fn an_xgmi_link_fails_its_card_only_by_going_down() {
    let with = |links: &[(u8, u8)]| {
        Node::of("X", links, |state, (up, down)| state.xgmi_links = Some(XgmiLinks { up, down })).of_amd()
    };
    let ending_with = |up, down| {
        let mut node = with(&[(6, 1)]);
        node.record.after.gpus[0].xgmi_links = Some(XgmiLinks { up, down });
        node
    };
    assert_eq!(ending_with(5, 2).kinds(), [XgmiLinkDown]);
    assert!(ending_with(5, 2).message().contains("6 were up, and 5 are"));
    assert!([(6, 1), (5, 1), (6, 2), (7, 0)].iter().all(|(up, down)| ending_with(*up, *down).kinds().is_empty()));

    let uneven = with(&[(7, 0), (6, 1)]);
    assert!(
        uneven.kinds().is_empty() && uneven.remarks().contains("has 1 of its xGMI links down, and a sibling has 0")
    );
    assert!(!with(&[(0, 7), (0, 7)]).remarks().contains("links down"));
}

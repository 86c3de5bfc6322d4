//! A GPU's links as numbers that can be held against another node's, or against its own at another time.

use std::collections::BTreeMap;

use assay_crds::outcome::{Check, CheckKind, Outcome};
use assay_report::{
    Dimensions, Finite, Gpu, Report, Statistic,
    hardware::{FaultKind, LinkFigure, Policy},
};

/// The figures of one node's GPUs, by their index.
pub type Figures<'a> = BTreeMap<(u16, LinkFigure), (&'a Gpu, u8)>;

/// Leaves out what the plan declares, since each node is held against that by itself. So it does AMD's cards: no
/// recording shows how their idle links differ between healthy nodes.
pub fn figures<'a>(reports: impl IntoIterator<Item = &'a Report>) -> Figures<'a> {
    let mut figures = Figures::new();
    for report in reports {
        let Some(record) = &report.hardware else { continue };
        let gpus = report.environment.gpus.iter().filter(|gpu| gpu.vendor.is_nvidia());
        for (gpu, figure) in gpus.flat_map(|gpu| LinkFigure::ALL.map(|it| (gpu, it))) {
            let value = match figure {
                _ if is_declared(&report.plan.hardware, figure) => None,
                LinkFigure::PcieWidth if record.link_was_asleep(gpu) => None,
                LinkFigure::ActiveNvLinks => record.nvlinks(gpu).map(|links| links.active),
                _ => record.link_figure(gpu, figure),
            };
            let Some(value) = value else { continue };
            let (_, best) = figures.entry((gpu.index, figure)).or_insert((gpu, value));
            *best = value.max(*best);
        }
    }
    figures
}

pub fn is_declared(policy: &Policy, figure: LinkFigure) -> bool {
    match figure {
        LinkFigure::PcieWidth => policy.link_width.is_some(),
        LinkFigure::PcieGeneration => policy.link_generation.is_some(),
        LinkFigure::ActiveNvLinks => false,
    }
}

/// The benchmark and the metric of a check. With a space in it, the name is no real benchmark's.
fn check_names(figure: LinkFigure) -> [&'static str; 2] {
    match figure {
        LinkFigure::PcieWidth => ["PCIe link", "width"],
        LinkFigure::PcieGeneration => ["PCIe link", "generation"],
        LinkFigure::ActiveNvLinks => ["NVLink links", "active"],
    }
}

pub fn figure_of(check: &Check) -> Option<LinkFigure> {
    LinkFigure::ALL.into_iter().find(|figure| check_names(*figure) == [&*check.benchmark, &*check.metric])
}

/// A link that is less than it should be.
pub struct Shortfall {
    pub gpu: u16,
    pub figure: LinkFigure,
    pub own: u8,
    pub wanted: u8,
}

impl Shortfall {
    pub fn check(&self, kind: CheckKind) -> Check {
        let [benchmark, metric] = check_names(self.figure).map(Into::into);
        Check {
            kind,
            benchmark,
            metric,
            dimensions: Dimensions { gpu: Some(self.gpu), ..Dimensions::default() },
            size: None,
            statistic: Statistic::Median,
            observed: Finite::from(u32::from(self.own)),
            min: Some(Finite::from(u32::from(self.wanted))),
            max: None,
            unit: "".into(),
            passed: false,
        }
    }

    /// `others` has a subject and a verb, as in "in the baseline it had".
    pub fn failure(&self, gpu_name: &str, others: &str) -> Outcome {
        let [own, wanted] = [self.own, self.wanted].map(|value| self.figure.describe(value));
        let message = format!("{gpu_name} has {own}, and {others} {wanted}. {}.", self.figure.advice());
        Outcome::fail(FaultKind::from(self.figure).into(), message)
    }
}

/// The links that have become less since, each of the same card or of one in the same slot.
pub fn lost_since(before: &Figures<'_>, now: &Figures<'_>) -> Vec<Shortfall> {
    let each = now.iter().filter_map(|(&(index, figure), &(gpu, own))| {
        let is_same =
            |old: &Gpu| old.uuid == gpu.uuid || (old.pci_address.is_some() && old.pci_address == gpu.pci_address);
        let mut earlier =
            before.iter().filter(|((_, of), (old, _))| *of == figure && old.model == gpu.model && is_same(old));
        let (_, &(_, wanted)) = earlier.next()?;
        (own < wanted).then_some(Shortfall { gpu: index, figure, own, wanted })
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::{captured, report};

    #[test]
    fn a_link_is_held_against_the_same_card_or_slot_unless_it_was_asleep() {
        let linked = |generation: u8, width: u8, uuid: &str, address: &str| {
            report(|report| {
                captured(report, json!([{"gpu": 0, "link": {"generation": generation, "width": width}}]));
                report["environment"]["gpus"][0]["uuid"] = json!(uuid);
                report["environment"]["gpus"][0]["pciAddress"] = json!(address);
            })
        };
        let lost = |now: Report| lost_since(&figures([&linked(4, 16, "a", "1")]), &figures([&now]));
        assert_eq!([linked(4, 8, "b", "2"), linked(1, 8, "a", "1")].map(|now| lost(now).len()), [0, 0]);
        let check = lost(linked(4, 8, "b", "1"))[0].check(CheckKind::Baseline);
        assert_eq!([&*check.benchmark, &*check.metric], ["PCIe link", "width"]);
    }
}

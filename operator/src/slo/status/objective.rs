//! One objective's line in the status.

use std::cmp::Ordering;

use assay_crds::tenant_slo::{AlertName, GroupStatus, Objective, ObjectiveStatus, State, WorkloadNote};
use assay_report::Label;
use assay_rules::RenderedObjective;

use crate::slo::live::{Attained, Figures};

/// Rates are floats: less than this share is no event.
const NOISE: f64 = 1e-9;
/// The share of its window over which an objective must have been observed to be `Met`.
const LEAST_COVERAGE: f64 = 0.01;

pub struct Row<'a> {
    pub spec: &'a Objective,
    pub rendered: Option<&'a RenderedObjective>,
    pub figures: Option<&'a Figures>,
    pub misses: &'a [WorkloadNote],
    /// Why some of the workloads that it is about are not counted.
    pub unwatched: Option<&'a str>,
}

impl Row<'_> {
    pub fn is_loaded(&self) -> bool {
        self.current().is_some()
    }

    pub fn was_loaded(&self) -> bool {
        self.figures.is_some_and(|figures| !figures.observed.is_empty())
    }

    /// `Less` when this objective needs attention before `other`.
    pub fn urgency(&self, other: &Self) -> Ordering {
        let rank = |row: &Self| (row.state(row.whole()), row.figures.is_none_or(|figures| figures.alerts.is_empty()));
        let budget = |row: &Self| row.budget_remaining(row.whole()).unwrap_or(1.0);
        rank(self).cmp(&rank(other)).then(budget(self).total_cmp(&budget(other)))
    }

    pub fn status(&self) -> ObjectiveStatus {
        let GroupStatus { state, sli, budget_remaining, .. } = self.line("", self.whole());
        ObjectiveStatus {
            name: self.spec.name.as_str().into(),
            state,
            sli,
            budget_remaining,
            coverage: self.whole().coverage.map(|coverage| percent(coverage, 0)),
            alerts: self.figures.iter().flat_map(|figures| &figures.alerts).copied().collect(),
            groups: self.groups(),
            misses: self.misses.to_vec(),
            message: self.message().map(Into::into),
        }
    }

    fn groups(&self) -> Vec<GroupStatus> {
        let Some((figures, _)) = self.current().filter(|_| self.spec.group_by.is_some()) else { return Vec::new() };
        let mut groups: Vec<GroupStatus> = figures.groups.iter().map(|(name, own)| self.line(name, *own)).collect();
        // By state alone, since an order by figures would change all the time.
        groups.sort_by_key(|group| group.state);
        groups
    }

    fn line(&self, name: &str, attained: Attained) -> GroupStatus {
        // One digit more than the target has. Finer figures would only cause writes.
        let decimals = self.spec.target.to_string().split_once('.').map_or(0, |(_, digits)| digits.len().min(4)) + 1;
        GroupStatus {
            name: name.into(),
            state: self.state(attained),
            sli: attained.sli.map(|sli| percent(sli, decimals)),
            budget_remaining: self.budget_remaining(attained).map(|left| percent(left, 0)),
        }
    }

    fn whole(&self) -> Attained {
        self.current().map(|(figures, _)| figures.whole).unwrap_or_default()
    }

    /// The figures, if they come from the current rules, and whether those see their source.
    fn current(&self) -> Option<(&Figures, bool)> {
        let figures = self.figures?;
        // The alert outlasts a crash loop's brief returns.
        let observed = *figures.observed.get(&self.rendered?.revision)? && !figures.alerts.contains(&AlertName::NoData);
        Some((figures, observed))
    }

    /// Not the recorded figure, which is for an earlier target until its group has run.
    fn budget_remaining(&self, attained: Attained) -> Option<f64> {
        let left = 1.0 - (1.0 - attained.sli?) / self.spec.budget();
        Some((left * 1e9).round() / 1e9)
    }

    fn state(&self, attained: Attained) -> State {
        let Some((figures, observed)) = self.current() else { return State::Unknown };
        let undecided = attained.undecided.filter(|share| *share > NOISE).unwrap_or_default();
        let undecided_of_budget = undecided / self.spec.budget();
        match self.budget_remaining(attained) {
            Some(left) if left < 0.0 => State::Missed,
            _ if !observed => State::NoData,
            _ if figures.is_in_doubt || self.unwatched.is_some() => State::Unresolved,
            Some(left) if undecided_of_budget > left => State::Unresolved,
            Some(_) if attained.coverage < Some(LEAST_COVERAGE) => State::Provisional,
            Some(_) => State::Met,
            None if attained.coverage.is_some() => State::NoEvents,
            None => State::Unknown,
        }
    }

    fn message(&self) -> Option<String> {
        if let Some(unwatched) = self.unwatched {
            return Some(unwatched.to_owned());
        }
        let Some((figures, observed)) = self.current() else { return self.rendered?.advice.clone() };
        let maintenance = "A maintenance window is open, so nothing is spent and nobody is paged.";
        let gone =
            "The source's series are gone, or back only briefly. The runbook of TenantSLONoData lists the causes.";
        let sentences = [
            figures.is_in_maintenance.then(|| maintenance.to_owned()),
            if observed { self.about_the_figures(figures) } else { Some(gone.to_owned()) },
            left_out(figures),
        ];
        sentences.into_iter().flatten().reduce(|first, second| format!("{first} {second}"))
    }

    fn about_the_figures(&self, figures: &Figures) -> Option<String> {
        let rendered = self.rendered?;
        let share = format!("{:.2}% of the window's events", figures.whole.undecided.unwrap_or_default() * 100.0);
        match (&figures.edges, self.state(figures.whole)) {
            _ if figures.is_in_doubt => rendered.doubt.clone(),
            (Some((below, above)), _) => Some(format!(
                "The threshold is between the bucket edges {below} and {above} seconds, and the {share} that fell \
                 between them are not counted as bad. {}",
                rendered.remedy.as_deref().unwrap_or_default(),
            )),
            (None, State::Unresolved) => {
                Some(format!("{share} are from before the threshold had a bucket edge, and may have been bad."))
            }
            (None, State::Provisional) => {
                Some(format!("It can be Met once {}% of the window has been observed.", LEAST_COVERAGE * 100.0))
            }
            (None, State::NoEvents) if self.spec.scales_to_zero => {
                Some("No event was seen. With scalesToZero, a selector that matches nothing looks the same.".to_owned())
            }
            (None, _) => None,
        }
    }
}

fn left_out(figures: &Figures) -> Option<String> {
    let count = figures.left_out_count;
    let names: Vec<&str> = figures.left_out.iter().map(String::as_str).collect();
    (!names.is_empty()).then(|| {
        format!("{count} groups are past groupBy.maxGroups and not measured, the busiest being {}.", names.join(", "))
    })
}

/// Rounds down, so that 100% is never a rounding.
fn percent(ratio: f64, decimals: usize) -> Label {
    let scale = 10f64.powi(decimals as i32);
    format!("{}%", ((ratio + NOISE / 1000.0) * 100.0 * scale).floor() / scale).into()
}

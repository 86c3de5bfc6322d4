//! A platform team's week: schedules, recorded verdicts, comparisons and gates, as the guides describe them.

mod comparisons;
mod examples;
mod gitops;
mod life;
mod node_actions;
mod schedules;
pub mod support;

//! Judges reports against criteria, with no I/O.
//!
//! ```text
//!                       ┌─ judge_node ─────────────┐
//! Report* + Criteria ───┼─ judge_against_baseline ─┼──> Judgement ── Fleet (outliers) ── judge_run ──> Outcome
//!                       └─ judge_pairs ────────────┘
//! ```
//!
//! Pass is never a default: each step looks for a reason to fail or to doubt, and Pass is what remains once something
//! was measured and held against a limit.

mod baseline;
mod belief;
mod change;
mod correctness;
mod figures;
mod fleet;
mod floors;
mod judgement;
mod key;
mod limits;
mod node;
mod paired;
mod remembered;
mod run;
mod saved;
mod score;
mod statistics;
#[cfg(test)]
mod testing;

pub use baseline::judge_against_baseline;
pub use figures::fleet_figures;
pub use fleet::{Fleet, Standing};
pub use judgement::Judgement;
pub use key::key_name;
pub use limits::check_budgets_apply;
pub use node::judge_node;
pub use paired::{PodStep, fold_steps, judge_pairs, paired_steps};
pub use remembered::{Measurement, remember};
pub use run::{judge_run, only_slower};
pub use saved::saved_output;
pub use score::check_scoring_applies;

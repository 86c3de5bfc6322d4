//! What `doctor` found, and how it is shown.

use std::fmt;

use assay_report::Text;
use serde::Serialize;
use serde_json::Value;

/// The gravest is first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Level {
    /// It would stop the run, or keep an SLO from alerting.
    Problem,
    Unchecked,
    Warning,
    Ok,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub level: Level,
    pub message: Text<2048>,
    /// What to do, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fix: Option<Text>,
    /// The chart's values that do it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values: Option<Value>,
    /// The command that does it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<Text>,
}

#[derive(Serialize)]
pub struct Findings {
    namespace: String,
    findings: Vec<Finding>,
}

impl Level {
    pub fn of(self, check: &'static str, message: impl Into<String>) -> Finding {
        Finding { check, level: self, message: message.into().into(), fix: None, values: None, command: None }
    }
}

impl Finding {
    /// For what could not be read.
    pub fn unchecked(check: &'static str, what: &str, cause: &str) -> Self {
        Level::Unchecked.of(check, format!("{what} could not be checked: {cause}"))
    }

    pub fn fix(self, words: impl Into<Text>) -> Self {
        Self { fix: Some(words.into()), ..self }
    }

    pub fn values(self, values: Value) -> Self {
        Self { values: Some(values), ..self }
    }

    pub fn command(self, command: String) -> Self {
        Self { command: Some(command.into()), ..self }
    }
}

impl Findings {
    pub fn new(namespace: &str, mut findings: Vec<Finding>) -> Self {
        findings.dedup();
        Self { namespace: namespace.to_owned(), findings }
    }

    fn count(&self, level: Level) -> usize {
        self.findings.iter().filter(|finding| finding.level == level).count()
    }

    pub fn exit_code(&self) -> u8 {
        match self.findings.iter().map(|finding| finding.level).min() {
            Some(Level::Problem) => 1,
            Some(Level::Warning | Level::Ok) => 0,
            Some(Level::Unchecked) | None => crate::exit::NO_VERDICT,
        }
    }
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for Finding { check, level, message, fix, values, command } in &self.findings {
            let level = format!("{level:?}").to_lowercase();
            writeln!(f, "{level:<10} {check:<11} {}", message.trim().replace('\n', " "))?;
            let details = [
                fix.as_ref().map(|fix| format!("Fix: {fix}")),
                values.as_ref().map(|values| format!("Chart values: {values}")),
                command.as_ref().map(|command| format!("Run: {command}")),
            ];
            details.into_iter().flatten().try_for_each(|detail| writeln!(f, "{:23}{detail}", ""))?;
        }
        let namespace = &self.namespace;
        match (self.count(Level::Problem), self.count(Level::Unchecked)) {
            (0, 0) => writeln!(f, "\nNothing is in the way in {namespace}."),
            (0, unchecked) => writeln!(f, "\nNo problem was found in {namespace}. Not checked: {unchecked}."),
            (problems, unchecked) => writeln!(f, "\nProblems in {namespace}: {problems}. Not checked: {unchecked}."),
        }
    }
}

/// The first few of some names.
pub fn some(names: &[&str]) -> String {
    assay_report::first_few(3, names)
}

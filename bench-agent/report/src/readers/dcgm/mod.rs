//! `dcgmi diag -j`, of versions 2 to 4: categories of tests, each with a result for every GPU.

mod errors;
mod figures;
mod shape;

use std::collections::BTreeSet;

use errors::Meaning;
use shape::{Diagnostic, Output, Status, Test, TestResult};

use super::{Findings, Invocation, Tool, Traits, documents, failed, has_any, unreadable};
use crate::{Cause, Problem};

pub const TOOL: Tool = Tool {
    name: "dcgmi",
    detect: |text| has_any(text, &["\"DCGM GPU Diagnostic\"", "\"DCGM Diagnostic\"", "\"test_categories\"", TABLE]),
    metrics: |_| figures::metrics(),
    read,
    traits: Traits { gives_verdict: true, may_hide_hardware: true, gauges: &["power"], ..Traits::NONE },
};

const KEYS: [&str; 4] = ["DCGM GPU Diagnostic", "DCGM Diagnostic", "test_categories", "tests"];
/// The head of what it prints without `-j`.
const TABLE: &str = "| Diagnostic  ";
/// The category of the checks of software and settings.
const DEPLOYMENT: &str = "Deployment";

fn read(text: &str, _: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    if let Some(at) = text.lines().position(|line| line.contains(TABLE)).filter(|_| !has_any(text, &KEYS[..3])) {
        return Err(unreadable(
            at + 1,
            "the table of dcgmi diag does not say what kind of error it found. Run it with -j.",
        ));
    }
    documents::each_with_any(&KEYS, text, |document| output(document.line, &document.parse()?, findings))
}

/// Reads on past a doubt, since a later test can have found a fault.
fn output(line: usize, printed: &Output, findings: &mut Findings) -> Result<(), Problem> {
    let own = match &printed.diagnostic {
        Some(diagnostic) => Run::new(line, printed, findings).read(diagnostic),
        None if printed.iterations.is_empty() => Err(unreadable(line, "the JSON holds no DCGM Diagnostic")),
        None => Ok(()),
    };
    let end = printed.iterations.iter().fold(own, |end, iteration| match iteration {
        Some(iteration) => end.and(output(line, iteration, findings)),
        None => end.and(Err(failed(line, "an iteration of the diagnostic gave no result"))),
    });
    let has_failed = printed.rest.values().any(|value| value == "Fail");
    end.and(if has_failed { Err(failed(line, "the iterations ended in Fail")) } else { Ok(()) })
}

/// One run of the diagnostic.
struct Run<'a> {
    line: usize,
    findings: &'a mut Findings,
    /// Those that it lists, and those that have a result.
    gpus: BTreeSet<u16>,
    /// The reasons not to pass it, with the least telling last.
    failure: Option<Problem>,
    gap: Option<String>,
    setting: Option<Problem>,
    has_hardware_tests: bool,
    has_tested_hardware: bool,
}

impl<'a> Run<'a> {
    fn new(line: usize, printed: &Output, findings: &'a mut Findings) -> Self {
        let model = printed.gpus().find_map(|gpu| gpu.device_id.as_ref()).map(|id| format!("PCI device {id}").into());
        findings.execution.gpu_model = findings.execution.gpu_model.take().or(model);
        Self {
            line,
            findings,
            gpus: printed.gpus().map(|gpu| gpu.entity_id).collect(),
            failure: None,
            gap: None,
            setting: None,
            has_hardware_tests: false,
            has_tested_hardware: false,
        }
    }

    fn read(mut self, diagnostic: &Diagnostic) -> Result<(), Problem> {
        let line = self.line;
        if let Some(error) = &diagnostic.runtime_error {
            self.failure = Some(failed(line, format!("the diagnostic did not run: {}", error.trim())));
        } else if diagnostic.test_categories.iter().all(|category| category.tests.is_empty()) {
            return Err(unreadable(line, "the diagnostic has no test_categories with a test"));
        }
        let tests = || diagnostic.test_categories.iter().flat_map(|it| it.tests.iter().map(move |test| (it, test)));
        self.gpus.extend(tests().flat_map(|(_, test)| &test.results).flat_map(TestResult::gpus));
        let mut end = Ok(());
        for (category, test) in tests() {
            end = end.and(self.test(test, category.category == DEPLOYMENT));
        }
        self.findings.execution.ranks = Some(self.gpus.len() as u32).filter(|count| *count > 0);
        if !self.has_hardware_tests {
            self.findings
                .warn("it ran only checks of software, which say nothing of the hardware. Use -r 2 or more".to_owned());
        } else if !self.has_tested_hardware {
            self.gap.get_or_insert_with(|| "no test of the hardware ran".to_owned());
        }
        let gap = self.gap.map(|gap| {
            let message =
                format!("line {line}: {gap}, and a skip is no pass. Enable the test, or name the others with -r.");
            Problem::new(Cause::NotMeasured, message)
        });
        if let Some(setting) = self.setting.as_ref().filter(|_| self.failure.is_some() || gap.is_some()) {
            self.findings.warn(setting.to_string());
        }
        end.and(self.failure.or(gap).or(self.setting).map_or(Ok(()), Err))
    }

    fn test(&mut self, test: &Test, is_deployment: bool) -> Result<(), Problem> {
        let name = &test.name;
        if test.results.is_empty() && test.test_summary.is_none() {
            return Err(unreadable(self.line, format!("the test {name} has no results")));
        }
        let is_needed = !is_deployment && !name.to_lowercase().contains("eud");
        self.has_hardware_tests |= !is_deployment;
        // A summary repeats the failure of a GPU, but for errors that belong to none.
        let has_failed = test.results.iter().any(|result| result.status == Status::Fail);
        let is_repeated = |summary: &&TestResult| match summary.status {
            Status::Fail => has_failed && summary.warnings.is_empty(),
            _ => !test.results.is_empty(),
        };
        for result in test.results.iter().chain(test.test_summary.iter().filter(|summary| !is_repeated(summary))) {
            self.result(name, result, is_deployment, is_needed);
            figures::record(self.line, result, self.findings)?;
        }
        let tested: BTreeSet<u16> = test.results.iter().flat_map(TestResult::gpus).collect();
        if let Some(gpu) = self.gpus.difference(&tested).next().filter(|_| is_needed && !tested.is_empty()) {
            self.gap.get_or_insert_with(|| format!("{name} has no result for GPU {gpu}"));
        }
        Ok(())
    }

    fn result(&mut self, name: &str, result: &TestResult, is_deployment: bool, is_needed: bool) {
        let gpus = result.gpus();
        let gpu = gpus.first().copied().filter(|_| gpus.len() == 1);
        let place = gpu.map(|gpu| format!(" on GPU {gpu}")).unwrap_or_default();
        let said = result.warnings.first().map(|error| format!(": {}", error.words())).unwrap_or_default();
        match result.status {
            Status::Pass => {
                self.has_tested_hardware |= !is_deployment;
                self.findings.passed(&format!("{name}{place}"));
            }
            Status::Skip if is_needed => _ = self.gap.get_or_insert_with(|| format!("{name} was skipped{place}{said}")),
            Status::Skip => self.findings.warn(format!("{name} was skipped")),
            Status::Warn if is_deployment => self.findings.warn(format!("{name} warned{said}")),
            Status::Warn => {
                _ = self.failure.get_or_insert_with(|| failed(self.line, format!("{name} warned{place}{said}")))
            }
            Status::Fail => {
                self.has_tested_hardware |= !is_deployment;
                if result.warnings.is_empty() {
                    self.failed(name, gpu, errors::of_test(name, is_deployment), "it gives no cause");
                }
                for error in &result.warnings {
                    self.failed(name, gpu, errors::meaning(error, name, is_deployment), error.words());
                }
            }
        }
    }

    fn failed(&mut self, name: &str, gpu: Option<u16>, meaning: Meaning, words: &str) {
        let line = self.line;
        let place = gpu.map(|gpu| format!(" on GPU {gpu}")).unwrap_or_default();
        match meaning {
            Meaning::WrongResult => self.findings.wrong_on(line, name, gpu, words.to_owned()),
            Meaning::Fault(kind) => {
                self.findings.fault(kind, gpu, format!("DCGM's test {name} failed{place}: {words}."))
            }
            Meaning::Setting => {
                let message = format!(
                    "line {line}: {name} failed{place} for its set-up, which is no fault of the hardware: {words}."
                );
                self.setting.get_or_insert(Problem::new(Cause::SetupError, message));
            }
            Meaning::Unclear => {
                let cause = format!("{name} failed{place}, and does not show that the hardware is the cause: {words}.");
                self.failure.get_or_insert(failed(line, cause));
            }
        }
    }
}

//! A program that only passes or fails. The agent sees its exit code, and a saved file ends in `EXIT_CODE=N`.

use super::{Findings, Invocation, Tool, Traits, failed, unreadable};
use crate::{Cause, Measured, Problem, hardware::FaultKind};

pub const TOOL: Tool = Tool {
    name: "exit-code",
    detect: |text| text.contains(MARK),
    metrics: |_| Vec::new(),
    read,
    traits: Traits { gives_verdict: true, ..Traits::NONE },
};

/// As `echo EXIT_CODE=$?` writes it. `script` ends its log in `[COMMAND_EXIT_CODE="0"]`.
const MARK: &str = "EXIT_CODE=";

/// The result of a program that ended with this code. `last_words` follow the message of a failure.
pub fn exited(code: i32, last_words: &str) -> Measured {
    let mut findings = Findings::default();
    let problem = record(code, last_words, &mut findings).err();
    findings.finish(problem)
}

fn read(text: &str, _: &Invocation, findings: &mut Findings) -> Result<(), Problem> {
    let mut end = Ok(());
    let mut previous = "";
    let mut unfinished = None;
    for (content, line) in text.lines().zip(1..).filter(|(content, _)| !content.trim().is_empty()) {
        let Some((before, printed)) = content.split_once(MARK) else {
            previous = content.trim();
            unfinished = Some(line);
            continue;
        };
        unfinished = None;
        let printed = printed.trim_end();
        let digits = match before.ends_with("[COMMAND_") {
            true => printed.strip_prefix('"').and_then(|rest| rest.strip_suffix("\"]")),
            false => Some(printed),
        };
        let code = digits.and_then(|digits| digits.parse::<u8>().ok());
        let code = code.ok_or_else(|| unreadable(line, format!("{printed:?} is not an exit code")));
        let last_words = if previous.is_empty() { String::new() } else { format!(": {previous}") };
        end = end.and(code.and_then(|code| {
            record(code.into(), &last_words, findings)
                .map_err(|problem| Problem { cause: problem.cause, ..failed(line, problem) })
        }));
        previous = "";
    }
    let cause = "the output does not end in its exit code. Save it with: PROGRAM; echo EXIT_CODE=$?";
    end.and(unfinished.map_or(Ok(()), |line| Err(unreadable(line, cause))))
}

/// The codes from 124 up are those of `timeout` and of shells, for a program that did not start or reach its end.
fn record(code: i32, last_words: &str, findings: &mut Findings) -> Result<(), Problem> {
    let doubt = |cause, meaning| Err(Problem::new(cause, format!("exit code {code} means that {meaning}{last_words}")));
    match code {
        0 => findings.passed("the exit code"),
        124 => return doubt(Cause::BenchmarkTimedOut, "timeout stopped the program"),
        125..=127 => return doubt(Cause::CommandFailed, "the program could not be started"),
        129..=192 => return doubt(Cause::BenchmarkCrashed, "a signal ended the program"),
        _ => findings.fault(FaultKind::TestFailed, None, format!("the program exited with {code}{last_words}")),
    }
    Ok(())
}

//! Keeps the values of secret variables out of what a program printed.

use std::ffi::OsString;

use assay_report::plan::{Command, VariableSource};

const MASK: &str = "[secret]";
/// A shorter value could stand in a table by chance, and masking it there would change a number.
const LONG: usize = 8;

#[derive(Default)]
pub struct Secrets {
    /// Longest first, so that a value that holds another is masked whole.
    values: Vec<String>,
}

impl Secrets {
    /// `inherited` gives the container's variables.
    pub fn of(command: &Command, inherited: impl Fn(&str) -> Option<OsString>) -> Self {
        let mut secrets = Self::default();
        let secret = command.env.iter().filter(|variable| !matches!(variable.source, VariableSource::Value(_)));
        secret.filter_map(|variable| inherited(&variable.name)).for_each(|value| secrets.add(&value.to_string_lossy()));
        secrets
    }

    /// Adds each line of a value, since a program's output is read by line, and the form that JSON gives it.
    pub fn add(&mut self, value: &str) {
        for line in value.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()) {
            let quoted = serde_json::Value::from(line).to_string();
            self.values.extend([line.to_owned(), quoted[1..quoted.len() - 1].to_owned()]);
        }
        self.values.sort_by_key(|value| std::cmp::Reverse(value.len()));
        self.values.dedup();
    }

    /// For text that goes into a report as it is. Mask before cutting, or half a value would be left.
    pub fn hide(&self, text: &str) -> String {
        mask(text, self.values.iter())
    }

    /// For text from which numbers are yet to be read.
    pub fn hide_long(&self, text: &str) -> String {
        mask(text, self.values.iter().filter(|value| value.len() >= LONG))
    }
}

fn mask<'a>(text: &str, values: impl Iterator<Item = &'a String>) -> String {
    // A NUL stands in until the end, so that a short value is not found again inside the mask.
    values.fold(text.replace('\0', " "), |text, value| text.replace(value, "\0")).replace('\0', MASK)
}

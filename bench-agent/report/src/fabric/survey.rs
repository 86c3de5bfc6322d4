//! All that was seen in one fabric check, and its form as a file.
//!
//! The file is one JSON object with an entry on each line, so that what was written before a crash can be read.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Entry, Finding, Settings};

const KIND: &str = "FabricSurvey";
const FORMAT_VERSION: u64 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Survey {
    pub settings: Settings,
    /// Decides who is paired with whom.
    pub seed: u32,
    /// How many nodes were to take part.
    pub expected_nodes: usize,
    pub entries: Vec<Entry>,
}

impl Survey {
    /// Whether a file appears to be one.
    pub fn is_in(text: &str) -> bool {
        text.contains(&format!("\"{KIND}\""))
    }

    /// The file's first line.
    pub fn opening(&self) -> String {
        let head = json!({
            "kind": KIND,
            "formatVersion": FORMAT_VERSION,
            "settings": self.settings,
            "seed": self.seed,
            "expectedNodes": self.expected_nodes,
        });
        format!("{},\"entries\":[\n", head.to_string().strip_suffix('}').unwrap_or_default())
    }

    /// The lines of the entries from this one on.
    pub fn lines_from(&self, first: usize) -> String {
        let line = |(at, entry): (usize, &Entry)| format!("{}{}\n", if at == 0 { "" } else { "," }, json!(entry));
        self.entries.iter().enumerate().skip(first).map(line).collect()
    }

    /// The last line. The findings are for other programs, and are worked out anew when the file is read.
    pub fn closing(findings: &[Finding]) -> String {
        format!("],\"findings\":{}}}\n", json!(findings))
    }

    /// Reads a whole file, or the whole lines of one that was cut.
    pub fn read(text: &str) -> Result<Self, String> {
        let document: Value = match serde_json::from_str(text) {
            Err(error) if error.is_eof() => {
                let whole_lines = &text[..text.rfind('\n').unwrap_or_default()];
                serde_json::from_str(&format!("{whole_lines}]}}")).map_err(|_| format!("it is cut short: {error}"))?
            }
            whole => whole.map_err(|error| format!("it is not JSON: {error}"))?,
        };
        match document["formatVersion"].as_u64() {
            Some(FORMAT_VERSION) | None => {}
            Some(other) => return Err(format!("it has format version {other}, and this build reads {FORMAT_VERSION}")),
        }
        let survey: Self = serde_path_to_error::deserialize(document).map_err(|error| error.to_string())?;
        survey.settings.check().map(|()| survey)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_is_cut_anywhere_keeps_its_whole_lines() {
        let survey = Survey { entries: ["a", "b}", "c"].map(Entry::of).into(), seed: 7, ..Survey::default() };
        let file = survey.opening() + &survey.lines_from(0) + &Survey::closing(&[]);
        assert!(Survey::is_in(&file));
        for end in survey.opening().len()..=file.len() {
            let entries = (file[..end].matches('\n').count() - 1).min(3);
            let expected = Survey { entries: survey.entries[..entries].to_vec(), ..survey.clone() };
            assert_eq!(Survey::read(&file[..end]), Ok(expected));
        }
        assert!(Survey::read(&file[..20]).unwrap_err().starts_with("it is cut short"));
        assert!(Survey::read(&file.replace("Version\":1", "Version\":2")).unwrap_err().contains("version 2"));
    }
}

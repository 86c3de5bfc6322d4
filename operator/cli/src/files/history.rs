//! A history of checks: one JSON object a line, which is only ever appended to.

use std::{
    collections::HashMap,
    fs::File,
    io::{BufRead, BufReader, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use assay_report::Text;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::results::{Past, Results};

const FORMAT_VERSION: u32 = 1;
const MAX_LINE_BYTES: u64 = 1 << 20;
/// How every entry begins. One whose writing was cut short may hold only a part of it.
const START: &str = r#"{"formatVersion":1,"kind":"HistoryEntry""#;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    format_version: u32,
    kind: Kind,
    name: Text,
    #[serde(flatten)]
    past: Past,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    HistoryEntry,
}

pub struct History<'a> {
    path: &'a Path,
    file: File,
    latest: HashMap<Text, Past>,
    unread_lines: Vec<usize>,
    ends_in_newline: bool,
}

impl<'a> History<'a> {
    /// Locks and reads the file. One that is no history is refused, since a slip of the hand could name a log.
    pub fn open(path: &'a Path) -> Result<Self> {
        let open = || {
            let file = File::options().read(true).append(true).create(true).open(path)?;
            ensure!(file.metadata()?.is_file(), "it is not a regular file");
            file.lock()?;
            let mut history =
                Self { path, file, latest: HashMap::new(), unread_lines: Vec::new(), ends_in_newline: true };
            history.read().map(|()| history)
        };
        open().with_context(|| format!("the history {}", path.display()))
    }

    fn read(&mut self) -> Result<()> {
        let mut reader = BufReader::new(&self.file);
        let mut bytes = Vec::new();
        let mut is_ours = None;
        for number in 1.. {
            bytes.clear();
            if (&mut reader).take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? == 0 {
                break;
            }
            ensure!(
                bytes.len() < MAX_LINE_BYTES as usize && !bytes.contains(&0),
                "line {number} is not UTF-8 text of at most 1 MiB"
            );
            self.ends_in_newline = bytes.ends_with(b"\n");
            let line = String::from_utf8_lossy(&bytes);
            let line = line.trim_start_matches('\u{feff}').trim();
            match serde_json::from_str::<Entry>(line) {
                _ if line.is_empty() => {}
                Ok(entry) if entry.format_version <= FORMAT_VERSION => {
                    self.latest.insert(entry.name, entry.past);
                    is_ours = Some(true);
                }
                _ => {
                    self.unread_lines.push(number);
                    let is_like = line.contains("\"HistoryEntry\"") || START.starts_with(line);
                    is_ours = is_ours.or(Some(is_like && line.len() > 1));
                }
            }
        }
        ensure!(is_ours != Some(false), "it holds something else, and is left as it is");
        Ok(())
    }

    /// Gives each node its latest entry, and appends the new ones in one write.
    pub fn record(mut self, results: &mut Results) -> Result<()> {
        let mut lines = String::from(if self.ends_in_newline { "" } else { "\n" });
        let checked_at = Timestamp::now();
        for node in &mut results.nodes {
            node.previous = self.latest.remove(&node.name);
            let past = Past { checked_at, outcome: node.outcome.clone(), figures: node.figures.clone() };
            let entry =
                Entry { format_version: FORMAT_VERSION, kind: Kind::HistoryEntry, name: node.name.clone(), past };
            lines += &serde_json::to_string(&entry)?;
            lines.push('\n');
        }
        if let [first, ..] = self.unread_lines[..] {
            let count = self.unread_lines.len();
            results.warnings.push(format!("lines of the history that are damaged or of a newer version, and were left as they are: {count}, from line {first}").into());
        }
        let written = self.file.write_all(lines.as_bytes()).and_then(|()| self.file.sync_data());
        written.with_context(|| format!("cannot append to the history {}", self.path.display()))
    }
}

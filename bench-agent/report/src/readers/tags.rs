//! The tags of Open MPI's `mpirun`. It tags each piece of output that it receives, so a tag can fall anywhere in a line,
//! and another rank's text with it.

use std::{borrow::Cow, collections::BTreeMap, sync::LazyLock};

use regex::Regex;

/// A time, a rank and a host, each if asked for, and the stream. Version 5 has its own form, which ends in a space.
static TAG: LazyLock<Regex> = LazyLock::new(|| {
    let time = r"[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d \d{4}";
    let old = r"(?:\[\d+,\d+\])?<std[a-z]+>:";
    let new = r"\[[\w.-]+@\d+,\d+\](?:\[[\w.-]+:\d+\])?<std[a-z]+>: ?";
    super::pattern(&format!(r"(?:{time}|\[{time}\])?({new}|{old})"))
});

/// Puts each rank's lines together again, without tags. A line keeps the number of the line on which it ended.
pub fn remove(text: &str) -> Cow<'_, str> {
    if !text.contains("<std") {
        return text.into();
    }
    let mut untagged = String::with_capacity(text.len());
    let mut unfinished: BTreeMap<&str, String> = BTreeMap::new();
    for line in text.split_inclusive('\n') {
        let mut stream = None;
        let mut start = 0;
        for tag in TAG.captures_iter(line) {
            if let Some(stream) = stream {
                unfinished.entry(stream).or_default().push_str(&line[start..tag.get_match().start()]);
            }
            stream = tag.get(1).map(|stream| stream.as_str().trim_end());
            start = tag.get_match().end();
        }
        untagged.extend(stream.and_then(|stream| unfinished.remove(stream)));
        untagged.push_str(&line[start..]);
    }
    untagged.extend(unfinished.into_values().map(|rest| format!("\n{rest}")));
    untagged.into()
}

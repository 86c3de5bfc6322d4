//! What a launcher puts before each line: a timestamp, a rank's tag, a pod's name.

/// The shape of a prefix, learnt from one line. Its text differs from line to line; its number of words does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct Prefix {
    words: usize,
    /// For a last word that touches the text, as `[1,0]<stdout>:` does: its last character, and how often it has it.
    touching: Option<(char, usize)>,
}

impl Prefix {
    pub fn like(example: &str) -> Self {
        let words = example.split_whitespace().count();
        match (example.chars().next_back(), example.split_whitespace().next_back()) {
            (Some(end), Some(word)) if !end.is_whitespace() => {
                Self { words: words - 1, touching: Some((end, word.matches(end).count())) }
            }
            _ => Self { words, touching: None },
        }
    }

    pub fn strip(self, line: &str) -> &str {
        let mut rest = line.trim_start();
        for _ in 0..self.words {
            let Some((_, after)) = rest.split_once(char::is_whitespace) else { return "" };
            rest = after.trim_start();
        }
        let word = rest.split_whitespace().next().unwrap_or_default();
        let end = self.touching.and_then(|(end, count)| word.match_indices(end).nth(count - 1));
        end.map_or(rest, |(at, end)| &rest[at + end.len()..]).trim()
    }
}

/// The words of a row. MPICH's and Intel's launchers label each piece that they receive, as `[0] `, also within a row.
pub fn words(row: &str) -> Vec<&str> {
    let is_label = |rest: &str| rest.strip_suffix(']').is_some_and(|rank| rank.parse::<u32>().is_ok());
    let unlabelled =
        |word| str::rsplit_once(word, '[').filter(|(_, rest)| is_label(rest)).map_or(word, |(cell, _)| cell);
    row.split_whitespace().map(unlabelled).filter(|word| !word.is_empty()).collect()
}

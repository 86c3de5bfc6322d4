//! The values in nvidia-smi's XML, as it words them.

use std::str::FromStr;

use anyhow::{Result, anyhow};
use roxmltree::Node;

/// How a value that could not be read begins, in lower case.
const UNREAD: [&str; 9] = [
    "n/a",
    "not supported",
    "unknown error",
    "insufficient permissions",
    "requested functionality",
    "function not found",
    "gpu is lost",
    "gpu requires reset",
    "system is not",
];

#[derive(Clone, Copy)]
pub struct Element<'a>(Node<'a, 'a>);

impl<'a> Element<'a> {
    pub fn new(node: Node<'a, 'a>) -> Self {
        Self(node)
    }

    pub fn children(self, name: &str) -> impl Iterator<Item = Self> {
        self.0.children().filter(move |child| child.has_tag_name(name)).map(Self)
    }

    /// The element at a path such as `pci/pci_bus_id`.
    pub fn at(self, path: &str) -> Option<Self> {
        path.split('/').try_fold(self, |element, name| element.children(name).next())
    }

    pub fn attribute(self, name: &str) -> Option<&'a str> {
        self.0.attribute(name)
    }

    /// `None` for a value that is absent or could not be read.
    pub fn text(self, path: &str) -> Option<&'a str> {
        let text = self.at(path)?.0.text()?.trim();
        let words = text.trim_start_matches('[').to_lowercase();
        (!text.is_empty() && !UNREAD.iter().any(|unread| words.starts_with(unread))).then_some(text)
    }

    /// A number with or without its unit, as in `41 C` or `16x`.
    pub fn number<T: FromStr>(self, path: &str) -> Result<Option<T>> {
        let parse = |text: &str| text.split([' ', 'x']).next().and_then(|digits| digits.parse().ok());
        self.text(path).map(|text| parse(text).ok_or_else(|| self.not_understood(path, "a number"))).transpose()
    }

    /// A value that is worded otherwise may hide a fault, so it is refused.
    pub fn flag(self, path: &str) -> Result<Option<bool>> {
        let parse = |text: &str| match &*text.to_lowercase() {
            "yes" | "true" | "active" | "1" => Ok(true),
            "no" | "false" | "not active" | "0" => Ok(false),
            _ => Err(self.not_understood(path, "Yes or No")),
        };
        self.text(path).map(parse).transpose()
    }

    /// Whether any value within it holds these words, given in lower case.
    pub fn says(self, words: &str) -> bool {
        self.0.descendants().filter_map(|node| node.text()).any(|text| text.to_lowercase().contains(words))
    }

    pub fn not_understood(self, path: &str, wanted: &str) -> anyhow::Error {
        let line = self.0.document().text_pos_at(self.at(path).unwrap_or(self).0.range().start).row;
        anyhow!("line {line}: {path} is {:?}, which is not {wanted}", self.text(path).unwrap_or_default())
    }
}

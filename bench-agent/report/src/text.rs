//! Text that cannot outgrow the bound in its schema.

use std::{borrow::Cow, fmt, ops::Deref};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// Text of at most `MAX` bytes. Longer text is cut and ends in an ellipsis, so that the API server never refuses a
/// result because of a long message. Control characters but newline and tab are replaced: the text reaches terminals.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct Text<const MAX: usize = 1024>(String);

/// A short name: of a benchmark, a metric, a unit, a model or a version.
pub type Label = Text<128>;

impl<const MAX: usize> Text<MAX> {
    /// Keeps the end of `text` rather than its start, as suits a program's output.
    pub fn tail(text: &str) -> Self {
        if text.len() <= MAX {
            return text.into();
        }
        format!("…{}", &text[text.ceil_char_boundary(text.len() - MAX + '…'.len_utf8())..]).into()
    }
}

impl<const MAX: usize> From<String> for Text<MAX> {
    fn from(mut text: String) -> Self {
        if text.len() > MAX {
            text.truncate(text.floor_char_boundary(MAX - '…'.len_utf8()));
            text.push('…');
        }
        let unprintable = |c: char| c.is_control() && c != '\n' && c != '\t';
        Self(if text.contains(unprintable) { text.replace(unprintable, " ") } else { text })
    }
}

impl<const MAX: usize> From<&str> for Text<MAX> {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl<const MAX: usize> Deref for Text<MAX> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MAX: usize> PartialEq<&str> for Text<MAX> {
    fn eq(&self, other: &&str) -> bool {
        self.0 == *other
    }
}

impl<const MAX: usize> fmt::Display for Text<MAX> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<const MAX: usize> JsonSchema for Text<MAX> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("Text{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": MAX})
    }
}

/// For a message: so many of the items, and a count of the rest.
pub fn first_few(most: usize, items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn cuts_at_the_chosen_end_and_drops_escapes() {
        assert_eq!(Text::<8>::from("0123456789"), "01234…");
        assert_eq!(Text::<8>::tail("0123456789"), "…56789");
        assert_eq!(Text::<8>::from("a\x1b[2Jb\n"), "a [2Jb\n");
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn never_passes_its_bound(text in any::<String>()) {
            prop_assert!(Text::<16>::from(text.as_str()).len() <= 16);
            prop_assert!(Text::<16>::tail(&text).len() <= 16);
        }
    }
}

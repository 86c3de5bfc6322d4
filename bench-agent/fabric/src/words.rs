//! Lists, as messages give them.

use std::fmt::Display;

/// The first few, and how many more there are.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 6;
    let mut items = items.into_iter();
    let first: Vec<String> = items.by_ref().take(MOST).map(|item| item.to_string()).collect();
    match items.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

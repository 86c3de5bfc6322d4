//! Lists, as messages give them.

use std::fmt::Display;

/// The first few, and how many more there are.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    assay_report::first_few(6, items)
}

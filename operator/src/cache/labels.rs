//! A node's labels in a third of the room of a map. A GPU node has a hundred, and they would outweigh all else.

use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels {
    /// Each key and then its value, by key.
    text: Box<str>,
    /// Where each key starts, where its value starts, and where that ends.
    bounds: Box<[[u32; 3]]>,
}

impl Labels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let part = |from: u32, to: u32| &self.text[from as usize..to as usize];
        let index = self.bounds.binary_search_by(|&[start, middle, _]| part(start, middle).cmp(key)).ok()?;
        let [_, middle, end] = self.bounds[index];
        Some(part(middle, end))
    }
}

impl From<BTreeMap<String, String>> for Labels {
    fn from(labels: BTreeMap<String, String>) -> Self {
        let mut text = String::new();
        let mut append = |part: &str| {
            text.push_str(part);
            text.len() as u32
        };
        let bounds = labels.iter().map(|(key, value)| [append(""), append(key), append(value)]).collect();
        Self { text: text.as_str().into(), bounds }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_whole_or_not_at_all() {
        let pairs = [("a", "b"), ("ab", ""), ("b", "ab"), ("c/d", "e")];
        let labels = Labels::from(BTreeMap::from(pairs.map(|(key, value)| (key.to_owned(), value.to_owned()))));
        assert_eq!(pairs.map(|(key, _)| labels.get(key)), pairs.map(|(_, value)| Some(value)));
        assert_eq!(["", "c", "bab", "e"].map(|key| labels.get(key)), [None; 4]);
    }
}

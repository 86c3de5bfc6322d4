//! Checks a regex by the grammar of Go's regexp. One that Prometheus refuses keeps every tenant's rules from loading.
//!
//! Rust's engines read another dialect, such as `[--+]`, and compiling is what costs: `\w{200}` takes 12 MB there.

mod class;

use class::Cursor;

/// Go's limit on a counted repetition, and on the product of nested ones.
const MAX_REPEATS: u32 = 1000;
const MAX_NESTING: usize = 100;

/// What a part of a regex compiles to.
#[derive(Clone, Copy, Default)]
struct Cost {
    /// Its characters, classes and groups, with each counted repetition written out.
    size: u32,
    /// The greatest product of nested counts.
    repeats: u32,
}

const ONE: Cost = Cost { size: 1, repeats: 1 };

/// A group that is still open, or the whole regex.
#[derive(Default)]
struct Group {
    earlier: Cost,
    /// What a repetition would apply to.
    last: Option<Cost>,
}

impl Group {
    fn push(&mut self, next: Option<Cost>) {
        let last = std::mem::replace(&mut self.last, next).unwrap_or_default();
        self.earlier.size = self.earlier.size.saturating_add(last.size);
        self.earlier.repeats = self.earlier.repeats.max(last.repeats);
    }

    fn close(mut self) -> Cost {
        self.push(Some(ONE));
        self.push(None);
        self.earlier
    }

    fn repeat(&mut self, count: u32) -> Result<(), String> {
        let last = self.last.as_mut().ok_or("repeats nothing")?;
        last.size = last.size.saturating_mul(count.max(1));
        last.repeats = last.repeats.saturating_mul(count).max(1);
        if last.repeats > MAX_REPEATS { Err(format!("repeats over {MAX_REPEATS} times")) } else { Ok(()) }
    }
}

/// Gives the regex's size with its repetitions written out. The error completes "a regex that ...".
pub(super) fn check(pattern: &str) -> Result<u32, String> {
    let mut text = Cursor(pattern);
    let mut outer = Vec::new();
    let mut group = Group::default();
    let mut follows_repetition = false;
    while !text.0.is_empty() {
        if let Some(count) = repetition(&mut text)? {
            if std::mem::replace(&mut follows_repetition, true) {
                return Err("repeats a repetition; put the first in a group".into());
            }
            text.take("?");
            group.repeat(count)?;
            continue;
        }
        follows_repetition = false;
        match text.next()? {
            '(' if opens_group(&mut text)? => outer.push(std::mem::take(&mut group)),
            '(' => {}
            ')' => {
                let inner = std::mem::replace(&mut group, outer.pop().ok_or("closes a group that is not open")?);
                group.push(Some(inner.close()));
            }
            '|' => group.push(None),
            '[' => group.push(Some(Cost { size: text.class()?, ..ONE })),
            '\\' if text.take("Q") => text.until("\\E")?.chars().for_each(|_| group.push(Some(ONE))),
            '\\' => {
                if !text.take_one_of("AzbBdDsSwW") {
                    text.escaped()?;
                }
                group.push(Some(ONE));
            }
            _ => group.push(Some(ONE)),
        }
        if outer.len() > MAX_NESTING {
            return Err(format!("nests over {MAX_NESTING} groups"));
        }
    }
    if outer.is_empty() { Ok(group.close().size) } else { Err("leaves a group open".into()) }
}

/// Takes a repetition, if one comes next, and gives how many copies it needs. Any other `{` is a character.
fn repetition(text: &mut Cursor) -> Result<Option<u32>, String> {
    if text.take_one_of("*+?") {
        return Ok(Some(1));
    }
    let Some((range, rest)) = text.0.strip_prefix('{').and_then(|rest| rest.split_once('}')) else { return Ok(None) };
    let (least, most) = range.split_once(',').unwrap_or((range, range));
    let least = count(least);
    let most = if most.is_empty() { least.map(|least| least.max(1)) } else { count(most) };
    let Some((least, most)) = least.zip(most) else { return Ok(None) };
    text.0 = rest;
    if least > most { Err(format!("has the range {{{range}}} backwards")) } else { Ok(Some(most)) }
}

fn count(digits: &str) -> Option<u32> {
    let is_number = digits == "0" || (digits.starts_with(|c| c != '0') && digits.bytes().all(|c| c.is_ascii_digit()));
    is_number.then(|| digits.parse().unwrap_or(u32::MAX))
}

/// Reads what follows a `(`. `(?i)` only sets flags.
fn opens_group(text: &mut Cursor) -> Result<bool, String> {
    if text.take("?P<") {
        let name = text.until(">")?;
        let is_valid = !name.is_empty() && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_');
        return if is_valid { Ok(true) } else { Err(format!("names a group {name:?}")) };
    }
    if !text.take("?") {
        return Ok(true);
    }
    let take_flags = |text: &mut Cursor| std::iter::from_fn(|| text.take_one_of("imsU").then_some(())).count();
    take_flags(text);
    let is_valid = !text.take("-") || take_flags(text) > 0;
    match text.next()? {
        end @ (':' | ')') if is_valid => Ok(end == ':'),
        _ => Err("has a (? that is none of (?:, (?P<name> and the flags i, m, s and U".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn everyday_patterns_pass() {
        for pattern in ["5..", "", "(?i)get|post", r"/v1/[\w-]+/\d{1,3}", "(?P<x>a+?)[[:alpha:]]", r"a\.b\x41", "/{id}"]
        {
            assert!(check(pattern).is_ok(), "{pattern}");
        }
    }

    #[test]
    fn what_some_prometheus_would_refuse_is_refused_with_the_cause() {
        for (pattern, cause) in [
            ("a)(b", "not open"),
            ("a**", "repeats a repetition"),
            ("(?x)a", "flags"),
            ("(?<x>a)", "(?P<name>"),
            ("(a{40}){40}", "over 1000 times"),
            (r"\u0041", r"\u"),
            (r"\p{Emoji}", r"\p"),
            ("[--+]", "backwards"),
            ("[a", "ends"),
            (&"(".repeat(101), "nests"),
        ] {
            assert!(check(pattern).is_err_and(|error| error.contains(cause)), "{pattern}: {:?}", check(pattern));
        }
    }

    #[test]
    fn the_size_counts_each_copy() {
        assert_eq!(["ab|c", r"\w{200}", "(a{10}b){0,10}c*"].map(check), [Ok(4), Ok(201), Ok(122)]);
    }
}

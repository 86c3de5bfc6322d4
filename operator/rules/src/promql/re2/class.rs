//! The characters, escapes and classes of a regex.

const NAMED_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];
/// Go folds the case of a range one character at a time, so a range costs one more for each this many in it.
const CHARACTERS_FOR_ONE: u32 = 1000;
/// The last character that has another case.
const LAST_FOLDED: u32 = 0x1e943;

/// What is left to read.
pub(super) struct Cursor<'a>(pub(super) &'a str);

impl<'a> Cursor<'a> {
    pub(super) fn next(&mut self) -> Result<char, String> {
        let mut characters = self.0.chars();
        let next = characters.next().ok_or("ends in a class, a group or an escape")?;
        self.0 = characters.as_str();
        Ok(next)
    }

    pub(super) fn take(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).map(|rest| self.0 = rest).is_some()
    }

    pub(super) fn take_one_of(&mut self, characters: &str) -> bool {
        self.0.strip_prefix(|next| characters.contains(next)).map(|rest| self.0 = rest).is_some()
    }

    pub(super) fn until(&mut self, end: &str) -> Result<&'a str, String> {
        let (before, rest) = self.0.split_once(end).ok_or_else(|| format!("lacks a {end}"))?;
        self.0 = rest;
        Ok(before)
    }

    /// Reads what follows a `[`, and gives its size.
    pub(super) fn class(&mut self) -> Result<u32, String> {
        self.take("^");
        let mut size = 1;
        // A `]` that comes first is a character.
        loop {
            size += self.class_item()?;
            if self.take("]") {
                return Ok(size);
            }
        }
    }

    fn class_item(&mut self) -> Result<u32, String> {
        if let Some((name, rest)) = self.0.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
            self.0 = rest;
            let is_known = NAMED_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name));
            return if is_known { Ok(0) } else { Err(format!("has the unknown class [:{name}:]")) };
        }
        if [r"\d", r"\D", r"\s", r"\S", r"\w", r"\W"].iter().any(|class| self.take(class)) {
            return Ok(0);
        }
        let start = self.0;
        let first = self.class_character()?;
        let last = if !self.0.starts_with("-]") && self.take("-") { self.class_character()? } else { first };
        if last < first {
            return Err(format!("has the range {} backwards", &start[..start.len() - self.0.len()]));
        }
        Ok(last.min(LAST_FOLDED).saturating_sub(first) / CHARACTERS_FOR_ONE)
    }

    fn class_character(&mut self) -> Result<u32, String> {
        if self.take("\\") { self.escaped() } else { self.next().map(u32::from) }
    }

    /// Reads what follows a backslash, as one character.
    pub(super) fn escaped(&mut self) -> Result<u32, String> {
        let start = self.0;
        let escape = self.next()?;
        let character = match escape {
            'a' => Some(0x07),
            't' => Some(0x09),
            'n' => Some(0x0a),
            'v' => Some(0x0b),
            'f' => Some(0x0c),
            'r' => Some(0x0d),
            'x' if self.take("{") => number(self.until("}")?, 16).filter(|code| *code <= char::MAX.into()),
            'x' => number(&String::from_iter([self.next()?, self.next()?]), 16),
            '0'..='7' => {
                let digits = 1 + (0..2).take_while(|_| self.take_one_of("01234567")).count();
                // One digit but 0 would refer back to a group, which RE2 cannot.
                number(&start[..digits], 8).filter(|_| escape == '0' || digits > 1)
            }
            // Which classes \p knows depends on the version of Go.
            _ => (escape.is_ascii() && !escape.is_ascii_alphanumeric()).then_some(escape.into()),
        };
        let written = &start[..start.len() - self.0.len()];
        character.ok_or_else(|| format!("has \\{written}, which is not an escape that every Prometheus reads there"))
    }
}

fn number(digits: &str, radix: u32) -> Option<u32> {
    u32::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))
}

//! Feeds a parser its seeds, damaged and edited. It must not panic, hang or take memory out of proportion.
//!
//! ```text
//! seeds ── damage (one accident) ──┐
//!   └───── edits (anything) ───────┴──> target ──> what it made of the input
//!            └──────── kept, if that is new ─────────┘
//! ```
//!
//! Each target is a test in a module `fuzz` beside its parser. It runs a fixed sequence of inputs, or under
//! `ASSAY_FUZZ_SECONDS` for so long from `ASSAY_FUZZ_SEED`. It needs no nightly compiler, and no build of its own.

mod mutate;
mod watchdog;

use std::{
    collections::HashSet,
    env, fs,
    panic::{self, AssertUnwindSafe},
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

pub use mutate::Damage;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use watchdog::Watchdog;

/// The most memory that a target may have in use: so much, and so much for each byte of its input.
const FIXED_BYTES: u64 = 2 << 20;
const BYTES_EACH: u64 = 200;
const MAX_KEPT: usize = 4096;
const MAX_KEPT_BYTES: usize = 16 << 10;

pub struct Seed {
    pub name: String,
    pub bytes: Vec<u8>,
}

pub struct Input<'a> {
    /// What it was made from.
    pub seed: &'a Seed,
    pub bytes: &'a [u8],
    pub change: Change,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Change {
    None,
    Damaged(Damage),
    /// It may now say anything, and say it well.
    Edited,
}

impl Seed {
    pub fn new(name: &str, bytes: impl Into<Vec<u8>>) -> Self {
        Self { name: name.to_owned(), bytes: bytes.into() }
    }

    /// Each text under its own name.
    pub fn each(texts: &[&str]) -> Vec<Self> {
        texts.iter().map(|text| Self::new(text, *text)).collect()
    }

    /// The files of a folder in `seeds`.
    pub fn in_folder(name: &str) -> Vec<Self> {
        let package = PathBuf::from(env::var_os("CARGO_MANIFEST_DIR").expect("Cargo runs the tests"));
        let mut folders = package.ancestors().map(|above| above.join("e2e/fuzz/seeds").join(name));
        let folder = folders.find(|folder| folder.is_dir()).unwrap_or_else(|| panic!("there are no seeds of {name}"));
        let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        let read = |path: &Path| Self::new(&path.file_name().unwrap().to_string_lossy(), fs::read(path).unwrap());
        paths.iter().map(|path| read(path)).collect()
    }
}

/// Gives `target` so many inputs. It asserts what it likes, and returns a few words on what it made of each.
pub fn run(name: &str, seeds: &[Seed], inputs: usize, mut target: impl FnMut(&Input<'_>) -> String) {
    let setting =
        |name: &str| env::var(name).ok().map(|it| it.parse::<u64>().unwrap_or_else(|_| panic!("{name} is {it:?}")));
    let deadline = setting("ASSAY_FUZZ_SECONDS").map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let mut random = ChaCha8Rng::seed_from_u64(setting("ASSAY_FUZZ_SEED").unwrap_or(1));
    // Only a long run has time for the inputs that show a cost which grows with the square of their size.
    let most_bytes = if deadline.is_some() { 1 << 20 } else { 16 << 10 };
    let watchdog = Watchdog::start(name);
    // This also fills the caches of patterns, which no later input should be charged for.
    let whole = seeds.iter().map(|seed| target(&Input { seed, bytes: &seed.bytes, change: Change::None }));
    let mut seen: HashSet<String> = whole.map(|words| kind(&words)).collect();
    let mut kept: Vec<(&Seed, Vec<u8>)> = seeds.iter().map(|seed| (seed, seed.bytes.clone())).collect();
    let inputs = inputs / if env::var_os("ASSAY_QUICK").is_some() { 5 } else { 1 };
    let mut count = 0;
    while deadline.map_or(count < inputs, |deadline| Instant::now() < deadline) {
        count += 1;
        let (seed, bytes, change) = if random.random_bool(0.4) {
            let seed = seeds.choose(&mut random).expect("there is a seed");
            let (bytes, damage) = mutate::damage(&seed.bytes, &mut random);
            (seed, bytes, Change::Damaged(damage))
        } else {
            let [(seed, own), (_, other)] = [(); 2].map(|()| kept.choose(&mut random).expect("there is a seed"));
            (*seed, mutate::edit(own, other, most_bytes, &mut random), Change::Edited)
        };
        watchdog.begin(&bytes);
        let words = try_one(name, &Input { seed, bytes: &bytes, change }, &mut target);
        if seen.insert(kind(&words)) && kept.len() < MAX_KEPT && bytes.len() <= MAX_KEPT_BYTES {
            kept.push((seed, bytes));
        }
    }
    println!("{name}: {count} inputs, {} kinds of result", seen.len());
}

fn try_one(name: &str, input: &Input<'_>, target: &mut impl FnMut(&Input<'_>) -> String) -> String {
    let mut words = None;
    let used = allocation_counter::measure(|| words = panic::catch_unwind(AssertUnwindSafe(|| target(input))).ok());
    let Input { seed, bytes, change } = input;
    let fault = match words {
        Some(words) if used.bytes_max <= FIXED_BYTES + BYTES_EACH * bytes.len() as u64 => return words,
        Some(_) => format!("took {} bytes of memory for {} of input", used.bytes_max, bytes.len()),
        None => "panicked".to_owned(),
    };
    panic!("{name} {fault}, on {} ({change:?}). The input is in {}", seed.name, save(name, bytes).display())
}

/// Messages quote numbers and the input, and only their beginning without those tells one from another.
fn kind(words: &str) -> String {
    words.split('"').step_by(2).flat_map(str::chars).filter(char::is_ascii_alphabetic).take(48).collect()
}

fn save(name: &str, bytes: &[u8]) -> PathBuf {
    let path = env::temp_dir().join(format!("gpu-assay-fuzz-{name}-{}", std::process::id()));
    fs::write(&path, bytes).expect("the input can be saved");
    path
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the run of a faulty target ends with, and the input that it saved.
    fn found(name: &str, target: fn(&[u8])) -> (String, Vec<u8>) {
        let seeds = Seed::each(&["size 12\n"]);
        let ended = panic::catch_unwind(|| {
            run(name, &seeds, 5000, |input| {
                target(input.bytes);
                String::new()
            })
        });
        let message = *ended.unwrap_err().downcast::<String>().unwrap();
        let path = message.rsplit_once("is in ").unwrap().1;
        let input = fs::read(path).unwrap();
        fs::remove_file(path).unwrap();
        (message, input)
    }

    #[test]
    fn a_panic_is_found_and_its_input_saved() {
        let (message, input) = found("index", |bytes| assert!(bytes.len() > 3));
        assert!(message.starts_with("index panicked") && input.len() <= 3, "{message}");
    }

    #[test]
    fn memory_that_follows_a_number_in_the_input_is_found() {
        let (message, _) = found("greedy", |bytes| {
            let size =
                String::from_utf8_lossy(bytes).trim().strip_prefix("size ").and_then(|it| it.parse::<usize>().ok());
            std::hint::black_box(Vec::<u8>::with_capacity(size.unwrap_or(0).min(64 << 20)));
        });
        assert!(message.starts_with("greedy took "), "{message}");
    }
}

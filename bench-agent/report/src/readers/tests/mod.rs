//! What holds for every reader. The fixtures are written for these tests, in each tool's form.

mod csv;
mod dcgm;
mod exit_code;
mod footers;
mod gpu_burn;
mod json;
mod nccl;
mod nvbandwidth;
mod perftest;
mod real;
mod sweeps;
mod tags;
mod vllm;

use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::{Answer, Execution, Series, decode_text, plan::Command};

/// The fuzzer's seeds are fixtures too.
macro_rules! seed {
    ($path:literal) => {
        include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/../../e2e/fuzz/seeds/", $path))
    };
}
use seed;

const SAMPLES: [(Format, &str); 16] = [
    (Format::NcclTests, nccl::TABLE),
    (Format::NcclTests, json::NCCL),
    (Format::NcclTests, json::RCCL),
    (Format::NcclTests, csv::CSV),
    (Format::Nvbandwidth, nvbandwidth::TEXT),
    (Format::Nvbandwidth, nvbandwidth::PAIRS),
    (Format::Nvbandwidth, nvbandwidth::JSON),
    (Format::Json, json::PLAIN),
    (Format::DcgmDiag, dcgm::THREE),
    (Format::DcgmDiag, dcgm::FOUR),
    (Format::GpuBurn, gpu_burn::PIPED),
    (Format::Perftest, perftest::BANDWIDTH),
    (Format::Perftest, perftest::LATENCY),
    (Format::Perftest, perftest::JSON),
    (Format::VllmBench, vllm::TABLE),
    (Format::VllmBench, vllm::JSON),
];

fn command(format: Format) -> Command {
    let metrics = json!([{"name": "rate", "unit": "tokens/s", "better": "Higher"}]);
    serde_json::from_value(json!({"image": "i", "args": ["run"], "format": format, "metrics": metrics})).unwrap()
}

fn read_as(format: Format, text: &str) -> Measured {
    command(format).read(text)
}

/// Each point as `dimensions size = samples`, of output that must be whole.
fn points(format: Format, text: &str) -> Vec<String> {
    let measured = read_as(format, text);
    assert_eq!(measured.problem, None);
    let each = measured.series.iter().flat_map(|series| {
        series.points.iter().map(move |point| {
            let samples: Vec<String> = point.samples.iter().map(ToString::to_string).collect();
            let size = point.size.map(|size| format!(" {size}")).unwrap_or_default();
            format!("{}{size} = {}", series.dimensions, samples.join(" "))
        })
    });
    each.collect()
}

fn problem(format: Format, text: &str) -> String {
    read_as(format, text).problem.expect("a problem").to_string()
}

/// The cause of the problem, whose message must have these words.
#[track_caller]
fn cause(format: Format, text: &str, words: &str) -> Cause {
    let problem = read_as(format, text).problem.expect("a problem");
    assert!(problem.message.contains(words), "{problem}");
    problem.cause
}

fn wrong(measured: &Measured) -> Vec<&Answer> {
    measured.answers.iter().filter(|answer| !answer.is_right()).collect()
}

/// What is said of each wrong answer.
fn details(format: Format, text: &str) -> Vec<String> {
    wrong(&read_as(format, text)).iter().map(|answer| answer.detail.as_ref().unwrap().to_string()).collect()
}

#[test]
fn each_format_is_detected() {
    assert_eq!(SAMPLES.map(|(_, text)| detect(text)[0]), SAMPLES.map(|(format, _)| format));
    assert_eq!(detect("hello"), []);
}

#[test]
fn prefixes_and_encodings_read_like_clean_output() {
    let prefixes: [fn(usize) -> String; 8] = [
        |_| "[1,0]<stdout>:".into(),
        |_| " 0: ".into(),
        |_| "[0] ".into(),
        |_| "[pod/nccl-0/main] ".into(),
        |line| format!("2026-03-01T10:00:{:02}.5-07:00 ", line % 60),
        |line| format!("2026-03-01T10:00:{:02}Z stdout F ", line % 60),
        |line| format!("Mar  1 10:00:{:02} host run[{line}]: ", line % 60),
        |line| format!("#12 {line}.5 "),
    ];
    for (format, text) in SAMPLES {
        for prefix in prefixes {
            let saved: String =
                text.lines().enumerate().map(|(at, line)| format!("{}{line}\r\n", prefix(at))).collect();
            let utf16: Vec<u8> = format!("\u{feff}{saved}").encode_utf16().flat_map(u16::to_le_bytes).collect();
            assert_eq!(read_as(format, &decode_text(&utf16)), read_as(format, text), "{saved}");
        }
    }
}

#[test]
fn blank_lines_change_no_number() {
    for (format, text) in SAMPLES {
        assert_eq!(points(format, &text.replace('\n', "\n  \n")), points(format, text));
    }
}

#[test]
fn output_cut_anywhere_is_refused_or_gives_only_whole_series() {
    for (format, text) in SAMPLES {
        let whole = read_as(format, text).series;
        for end in 0..text.len() {
            let cut = read_as(format, &text[..end]);
            let sound = !cut.series.is_empty() && cut.series.iter().all(|series| whole.contains(series));
            assert!(cut.problem.is_some() || sound, "{}", &text[..end]);
        }
    }
}

#[test]
fn nothing_and_nonsense_are_refused() {
    for (format, _) in SAMPLES {
        assert_eq!(problem(format, " \n"), "the output is empty");
        assert!(problem(format, "hello\nworld\n").starts_with("line 2: the output ends with no"));
    }
    assert!(problem(Format::Json, &" ".repeat(MAX_OUTPUT_BYTES + 1)).contains("larger than 32 MiB"));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn no_text_panics_or_passes_for_a_result(text in "(\\PC|[\n{}\\[\\]\":# ]){0,200}") {
        for (format, _) in SAMPLES {
            prop_assert!(read_as(format, &text).problem.is_some());
        }
    }

    #[test]
    fn damaged_output_never_panics_and_is_never_silently_empty(
        edits in prop::collection::vec(
            (any::<prop::sample::Index>(), 0..12_usize, "[-0-9e.{}\\[\\]\"\\\\:#µ \n]{0,4}|nan|inf| NCCL INFO | \\[0\\]"),
            1..6,
        ),
    ) {
        for (format, text) in SAMPLES {
            let mut text = text.to_owned();
            for (at, length, new) in &edits {
                let start = text.floor_char_boundary(at.index(text.len()));
                text.replace_range(start..text.floor_char_boundary(start + length), new);
            }
            let measured = read_as(format, &text);
            prop_assert!(measured.problem.is_some() || !measured.series.is_empty() || !measured.answers.is_empty());
        }
    }
}

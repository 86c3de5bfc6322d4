//! Gathers what a reader finds, within the bounds of a report.

use std::{collections::BTreeMap, fmt::Display};

use crate::{Answer, Cause, Dimensions, Execution, Finite, Label, Measured, Metric, Point, Problem, Series};

const MAX_POINTS: usize = 4096;
const MAX_SIZES: usize = 1024;
const MAX_ANSWERS: usize = 64;
const KEPT_SAMPLES: usize = 16;

type Samples = BTreeMap<Option<u64>, Vec<Finite>>;

#[derive(Default)]
pub struct Findings {
    /// In the order in which they were first seen.
    series: Vec<(Metric, Dimensions, Samples)>,
    positions: BTreeMap<(Label, Dimensions), usize>,
    points: usize,
    answers: Vec<Answer>,
    pub execution: Execution,
}

pub fn unreadable(line: usize, cause: impl Display) -> Problem {
    Problem::new(Cause::UnreadableOutput, format!("line {line}: {cause}"))
}

/// The tool itself says that it failed.
pub fn failed(line: usize, cause: impl Display) -> Problem {
    Problem::new(Cause::CommandFailed, format!("line {line}: {cause}"))
}

impl Findings {
    /// Adds a sample. One with the same metric, dimensions and size as an earlier one is a repeat of it.
    pub fn add(
        &mut self,
        line: usize,
        metric: &Metric,
        dimensions: Dimensions,
        size: Option<u64>,
        value: f64,
    ) -> Result<(), Problem> {
        let value = Finite::new(value).ok_or_else(|| unreadable(line, format!("{} is {value}", metric.name)))?;
        let key = (metric.name.clone(), dimensions);
        let position = self.positions.get(&key).copied();
        let known = position.map(|position| &self.series[position].2);
        if !known.is_some_and(|sizes| sizes.contains_key(&size)) {
            if self.points == MAX_POINTS || known.is_some_and(|sizes| sizes.len() == MAX_SIZES) {
                let cause = format!("more than {MAX_POINTS} measurements, or {MAX_SIZES} sizes in one sweep");
                return Err(unreadable(line, cause));
            }
            self.points += 1;
        }
        let position = position.unwrap_or_else(|| {
            self.series.push((metric.clone(), key.1.clone(), Samples::new()));
            *self.positions.entry(key).or_insert(self.series.len() - 1)
        });
        self.series[position].2.entry(size).or_default().push(value);
        Ok(())
    }

    /// Records how many values the tool found wrong. Past the bound, a wrong answer takes the place of a right one.
    pub fn checked(&mut self, line: usize, name: &str, wrong: f64) {
        let name = format!("{name} (line {line})").into();
        let answer = Answer { name, gpu: None, error: Finite::new(wrong), gate: Finite::ZERO, detail: None };
        if self.answers.len() < MAX_ANSWERS {
            self.answers.push(answer);
        } else if let Some(right) = self.answers.iter_mut().find(|kept| kept.is_right() && !answer.is_right()) {
            *right = answer;
        }
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    pub fn finish(self, problem: Option<Problem>) -> Measured {
        let point = |(size, samples)| {
            let mut point = Point { size, samples, ..Point::default() };
            point.thin(KEPT_SAMPLES);
            point
        };
        let series = self.series.into_iter().map(|(metric, dimensions, sizes)| Series {
            metric,
            dimensions,
            points: sizes.into_iter().map(point).collect(),
        });
        Measured {
            problem,
            series: series.collect(),
            answers: self.answers,
            execution: (self.execution != Execution::default()).then_some(self.execution),
            ..Measured::default()
        }
    }
}

//! The output formats. Those for people lay out the same sections.

pub mod html;
mod junit;
mod markdown;
pub mod sections;
pub mod table;
pub mod words;

use anyhow::Result;
use serde::Serialize;

use crate::results::Results;

#[derive(clap::Args, Debug)]
#[group(skip)]
pub struct Options {
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    output: Format,
    /// In a table or markdown, list every node, check and key, and not only the worst
    #[arg(long)]
    full: bool,
}

#[derive(clap::ValueEnum, Clone, Copy, Debug)]
enum Format {
    Table,
    Json,
    Markdown,
    Junit,
    Html,
}

/// The formats of the commands that cannot draw.
#[derive(clap::ValueEnum, Clone, Copy, Debug, PartialEq)]
pub enum TextFormat {
    Text,
    Json,
}

impl Options {
    pub fn render(&self, results: &Results) -> Result<String> {
        Ok(match self.output {
            Format::Table => table::render(results, self.full),
            Format::Json => json(results)?,
            Format::Markdown => markdown::render(results, self.full),
            Format::Junit => junit::render(results),
            Format::Html => html::render(results),
        })
    }
}

pub fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value)? + "\n")
}

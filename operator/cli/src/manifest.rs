//! Reads files, and the objects in them.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, bail, ensure};
use assay_crds::yaml;
use serde_json::Value;

/// The content of a file, or of standard input for `-`. Nothing past the limit is read.
pub fn read_bounded(path: &Path, limit: usize) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == Path::new("-") { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() <= limit, "the file is larger than {} MiB", limit >> 20);
    Ok(bytes)
}

pub fn read_objects(path: &Path) -> Result<Vec<Value>> {
    Ok(yaml::read(&read_bounded(path, yaml::MAX_BYTES)?)?)
}

/// The one BenchmarkRun among the file's objects, not yet validated.
pub fn read_run(path: &Path) -> Result<Value> {
    let find = || {
        let mut runs = read_objects(path)?;
        runs.retain(|object| object["kind"] == "BenchmarkRun");
        match runs.len() {
            1 => Ok(runs.remove(0)),
            count => bail!("it holds {count} BenchmarkRuns, and must hold one"),
        }
    };
    find().with_context(|| path.display().to_string())
}

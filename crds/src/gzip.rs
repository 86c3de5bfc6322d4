//! Bytes as one string, after gzip and base64.

use std::io::{self, Read, Write};

use base64::{Engine, prelude::BASE64_STANDARD};
use flate2::{Compression, read::GzDecoder, write::GzEncoder};

pub fn encode(bytes: &[u8]) -> io::Result<String> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::new(2));
    gzip.write_all(bytes)?;
    Ok(BASE64_STANDARD.encode(gzip.finish()?))
}

/// Refuses what unfolds to more than `limit` bytes.
pub fn decode(text: &str, limit: usize) -> io::Result<Vec<u8>> {
    let gzip = BASE64_STANDARD.decode(text).map_err(io::Error::other)?;
    let mut bytes = Vec::new();
    GzDecoder::new(&gzip[..]).take(limit as u64 + 1).read_to_end(&mut bytes)?;
    within(bytes, limit)
}

pub fn within(bytes: Vec<u8>, limit: usize) -> io::Result<Vec<u8>> {
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it holds more than {} KiB", limit >> 10)));
    }
    Ok(bytes)
}

//! What a recording of nvidia-smi does not say of a card, from its maker's data sheet and public measurements.

use anyhow::{Context, Result};

pub struct Card {
    /// The start of the product name, after the maker's.
    name: &'static str,
    pub capability: u16,
    pub multiprocessors: u16,
    pub boost_mhz: u16,
    pub memory_mhz: u16,
    pub memory_bus_bits: u16,
    /// Dense 16-bit TFLOP/s, as the lowest public measurement that docs/hardware.md names.
    pub teraflops: f64,
    /// How many links, and the MB/s of each.
    pub nvlinks: Option<(u8, u32)>,
}

const fn card(
    name: &'static str,
    chip: [u16; 3],
    memory: [u16; 2],
    teraflops: f64,
    nvlinks: Option<(u8, u32)>,
) -> Card {
    let [capability, multiprocessors, boost_mhz] = chip;
    let [memory_mhz, memory_bus_bits] = memory;
    Card { name, capability, multiprocessors, boost_mhz, memory_mhz, memory_bus_bits, teraflops, nvlinks }
}

/// A longer name comes before one that it starts with.
const CARDS: [Card; 13] = [
    card("V100-SXM2", [70, 80, 1530], [877, 4096], 97.0, Some((6, 25781))),
    card("T4", [75, 40, 1590], [5001, 256], 24.0, None),
    card("A100-SXM4", [80, 108, 1410], [1215, 5120], 246.0, Some((12, 25000))),
    card("A10G", [86, 80, 1710], [6251, 384], 66.0, None),
    card("L40S", [89, 142, 2520], [9001, 384], 264.0, None),
    // An eighth of an L4. No measurement of one is known.
    card("L4-3Q", [89, 58, 2040], [6251, 192], 54.0 / 8.0, None),
    card("L4", [89, 58, 2040], [6251, 192], 54.0, None),
    card("H100 80GB HBM3", [90, 132, 1980], [2619, 5120], 736.0, Some((18, 26562))),
    card("H200", [90, 132, 1980], [3201, 6016], 759.0, Some((18, 26562))),
    card("B200", [100, 148, 1965], [3996, 7680], 1627.0, Some((18, 53125))),
    // These two are given a B200's speed.
    card("GB200", [100, 152, 2062], [3996, 7936], 1627.0, Some((18, 53125))),
    card("GB300", [103, 152, 2070], [3996, 7936], 1627.0, Some((18, 53125))),
    card("RTX PRO 6000", [120, 188, 2430], [12481, 512], 312.0, None),
];

pub fn named(model: &str) -> Result<&'static Card> {
    let name = model.split_once(' ').map_or(model, |(_, name)| name);
    CARDS.iter().find(|card| name.starts_with(card.name)).with_context(|| format!("add {model} to {}", file!()))
}

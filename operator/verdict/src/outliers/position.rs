//! Whether a figure depends on where its GPU sits in the node, which decides who its peers are.

use assay_report::{
    Dimensions,
    plan::{Benchmark, Format, Kind},
};

/// A margin is a share that is added to `maxDeviation` where too few nodes are at hand, and siblings decide.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Position {
    /// The card alone makes the figure, so every like GPU is a peer.
    Irrelevant { margin: f64 },
    /// Its peers are in the same slot of like nodes, and yet healthy siblings agree.
    Slight { margin: f64 },
    /// Healthy siblings can differ severalfold, as wherever they compete for a link.
    Decisive,
}

/// Some healthy PCIe hosts differ by 15% from slot to slot, even one GPU at a time.
const HOST_COPY: Position = Position::Slight { margin: 0.10 };
/// Healthy siblings agree within 1%.
const MEMORY: Position = Position::Irrelevant { margin: 0.0 };
/// At one power limit, one chip reaches a higher clock than the next.
const ARITHMETIC: Position = Position::Irrelevant { margin: 0.10 };

impl Position {
    pub fn of(benchmark: &Benchmark, dimensions: &Dimensions) -> Self {
        match (&benchmark.kind, dimensions.variant.as_deref()) {
            (Kind::Gemm(_), _) => ARITHMETIC,
            (Kind::Memory {}, _) => MEMORY,
            (Kind::Transfer(_), _) => HOST_COPY,
            (Kind::Command(command), Some(test)) if command.format == Format::Nvbandwidth => match test {
                "device_local_copy" => MEMORY,
                "host_to_device_memcpy_ce" | "device_to_host_memcpy_ce" => HOST_COPY,
                _ => Self::Decisive,
            },
            (Kind::Command(command), _) if command.format == Format::GpuBurn => ARITHMETIC,
            _ => Self::Decisive,
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_what_the_card_alone_makes_is_the_same_in_every_slot() {
        let of = |mut kind: Value| {
            kind["name"] = json!("b");
            let dimensions = Dimensions { variant: Some("device_local_copy".into()), ..Dimensions::default() };
            Position::of(&serde_json::from_value(kind).unwrap(), &dimensions)
        };
        let command = |format| of(json!({"command": {"image": "i", "args": ["a"], "format": format}}));
        assert_eq!([of(json!({"memory": {}})), of(json!({"transfer": {}}))], [MEMORY, HOST_COPY]);
        assert_eq!(["Nvbandwidth", "GpuBurn", "DcgmDiag"].map(command), [MEMORY, ARITHMETIC, Position::Decisive]);
    }
}

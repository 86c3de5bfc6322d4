//! One spelling for each piece of work, so that work is the same exactly when it compares equal.
//!
//! Defaults are written out, and lists whose order means nothing are sorted.

use super::{Collective, Gemm, Kind, Sampling};

impl Kind {
    /// The same work, with every default written out.
    pub fn canonical(&self) -> Self {
        match self.clone() {
            Self::Gemm(gemm) => Self::Gemm(Gemm { size: gemm.size.or(Some(Gemm::DEFAULT_SIZE)), ..gemm }),
            Self::Collective(collective) => Self::Collective(Collective {
                operations: collective.operations(),
                dtypes: collective.dtypes(),
                in_place: collective.in_place,
                sizes: collective.sizes(),
            }),
            Self::Command(mut command) => {
                command.env.sort_by(|a, b| a.name.cmp(&b.name));
                command.mounts.sort_by(|a, b| a.path.cmp(&b.path));
                Self::Command(command)
            }
            other => other,
        }
    }
}

impl Sampling {
    /// The same sampling, with either its repeats or its duration written out.
    pub fn canonical(&self) -> Self {
        Self { repeats: self.duration.is_none().then(|| self.repeats()), ..self.clone() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn kind(written: Value) -> Kind {
        serde_json::from_value::<Kind>(written).unwrap().canonical()
    }

    #[test]
    fn a_default_that_is_written_out_is_the_same_work() {
        assert_eq!(kind(json!({"gemm": {}})), kind(json!({"gemm": {"size": 8192, "dtype": "bf16"}})));
        assert_ne!(kind(json!({"gemm": {}})), kind(json!({"gemm": {"size": 4096}})));
        let sizes: Vec<u64> = (5..=15).rev().map(|power| 4_u64.pow(power)).collect();
        let operations = ["alltoall", "broadcast", "all_reduce", "reduce_scatter", "all_gather"];
        let written_out = json!({"operations": operations, "dtypes": ["float", "float"], "sizes": sizes});
        assert_eq!(kind(json!({"collective": {}})), kind(json!({"collective": written_out})));
        let repeats = |repeats: Option<u32>| Sampling { repeats, ..Sampling::default() }.canonical();
        assert!(repeats(None) == repeats(Some(8)) && repeats(None) != repeats(Some(9)));
    }

    #[test]
    fn the_order_of_arguments_matters_and_that_of_variables_does_not() {
        let command = |args: [&str; 2], names: [&str; 2]| {
            let env = names.map(|name| json!({"name": name, "value": "1"}));
            kind(json!({"command": {"image": "i", "args": args, "format": "NcclTests", "env": env}}))
        };
        assert_eq!(command(["a", "b"], ["A", "B"]), command(["a", "b"], ["B", "A"]));
        assert_ne!(command(["a", "b"], ["A", "B"]), command(["b", "a"], ["A", "B"]));
    }
}

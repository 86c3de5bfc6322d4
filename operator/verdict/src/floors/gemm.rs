//! The least that a healthy card multiplies, in dense 16-bit TFLOP/s.

use assay_report::{Chip, Gpu};

/// Catches a card at half its speed: healthy ones give 65% to 85% of their rating.
const SHARE_OF_RATED: f64 = 0.55;
/// For a card that is built with less power than its chip can use, and so runs well under its boost clock.
const SHARE_OF_RATED_AT_LOW_POWER: f64 = 0.40;
/// For a B200, until one has been measured with this agent.
const SHARE_OF_RATED_UNCONFIRMED: f64 = 0.45;
/// A 70 W T4, the most power-limited card known, sustains 37% of its peak.
const SHARE_OF_PEAK: f64 = 0.25;

/// Cards with one chip and one rating.
struct Family {
    /// Any one of these words is in the product name.
    names: &'static [&'static str],
    sxm_watts: f64,
    /// The ratings of the SXM module, the NVL card and the PCIe card.
    ratings: [f64; 3],
    share: f64,
}

const FAMILIES: [Family; 3] = [
    Family { names: &["A100", "A800"], sxm_watts: 400.0, ratings: [312.0; 3], share: SHARE_OF_RATED },
    Family {
        names: &["H100", "H800", "H200"],
        sxm_watts: 700.0,
        ratings: [989.0, 835.0, 756.0],
        share: SHARE_OF_RATED,
    },
    Family { names: &["B200"], sxm_watts: 1000.0, ratings: [2250.0; 3], share: SHARE_OF_RATED_UNCONFIRMED },
];

pub fn floor(gpu: &Gpu) -> Option<f64> {
    rated(gpu).or_else(|| Some(SHARE_OF_PEAK * peak(gpu, gpu.chip?)?))
}

fn rated(gpu: &Gpu) -> Option<f64> {
    let family = FAMILIES.iter().find(|family| family.names.iter().any(|name| gpu.is_named(name)))?;
    let [sxm, nvl, pcie] = family.ratings;
    let card = [("NVL", nvl), ("PCIe", pcie)].into_iter().find(|(form, _)| gpu.is_named(form));
    let has_low_power = gpu.default_power_limit_watts.is_some_and(|watts| watts.get() < family.sxm_watts);
    Some(match card {
        Some((_, rating)) => SHARE_OF_RATED_AT_LOW_POWER * rating,
        None if has_low_power => SHARE_OF_RATED_AT_LOW_POWER * sxm,
        None => family.share * sxm,
    })
}

/// With sums in fp32. `None` for a chip that is not known here, or that has no tensor cores.
fn peak(gpu: &Gpu, chip: Chip) -> Option<f64> {
    let is_named = |words: &[&str]| words.iter().any(|word| gpu.is_named(word));
    let per_clock: u16 = match chip.capability {
        // The mining cards have their arithmetic cut down.
        _ if is_named(&["CMP"]) => return None,
        75 if !is_named(&["Tesla", "T4", "T4G", "RTX"]) => return None,
        // These are sold with the tensor cores at half or a quarter of their rate.
        75 | 86 | 89 | 120 if is_named(&["GeForce", "A10G", "L40", "L20", "L2"]) => 512,
        90 if is_named(&["H20"]) => 1024,
        70 | 75 | 86 | 89 | 120 | 121 => 1024,
        80 => 2048,
        90 => 4096,
        100 | 103 => 8192,
        _ => return None,
    };
    Some(f64::from(per_clock) * f64::from(chip.multiprocessors) * f64::from(chip.boost_clock_mhz) / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn floor_of(model: &str, watts: u32, [capability, multiprocessors, boost_clock_mhz]: [u16; 3]) -> Option<f64> {
        let chip = Some(Chip { capability, multiprocessors, boost_clock_mhz: boost_clock_mhz.into() });
        floor(&Gpu { model: model.into(), default_power_limit_watts: Some(watts.into()), chip, ..Gpu::default() })
    }

    /// The speeds are the lowest of the public measurements that docs/hardware.md names.
    #[test]
    fn healthy_cards_clear_their_floor_by_a_fifth_and_fail_it_at_a_quarter_of_their_speed() {
        for (model, watts, chip, measured) in [
            ("Tesla T4", 70, [75, 40, 1590], 24.0),
            ("NVIDIA RTX A2000 12GB", 70, [86, 26, 1200], 28.0),
            ("NVIDIA L4", 72, [89, 58, 2040], 54.0),
            ("NVIDIA RTX A4000", 140, [86, 48, 1560], 56.0),
            ("NVIDIA A10G", 300, [86, 80, 1710], 66.0),
            ("Tesla V100-SXM2-16GB", 300, [70, 80, 1530], 97.0),
            ("NVIDIA A40", 300, [86, 84, 1740], 108.0),
            ("NVIDIA L20", 350, [89, 92, 2520], 109.0),
            ("NVIDIA H20", 500, [90, 78, 1980], 138.0),
            ("NVIDIA GeForce RTX 4090", 450, [89, 128, 2520], 159.0),
            ("NVIDIA A100-PCIE-40GB", 250, [80, 108, 1410], 197.0),
            ("NVIDIA A100-SXM4-40GB", 400, [80, 108, 1410], 246.0),
            ("NVIDIA L40S", 350, [89, 142, 2520], 264.0),
            ("NVIDIA RTX PRO 6000 Blackwell Server Edition", 600, [120, 188, 2430], 312.0),
            ("NVIDIA H100 PCIe", 350, [90, 114, 1755], 437.0),
            ("NVIDIA H100 80GB HBM3", 700, [90, 132, 1980], 736.0),
            ("NVIDIA H200", 700, [90, 132, 1980], 759.0),
            ("NVIDIA B200", 1000, [100, 148, 1965], 1627.0),
        ] {
            let floor = floor_of(model, watts, chip).unwrap();
            assert!(measured > 1.2 * floor && measured / 4.0 < floor, "{model}: {floor}");
        }
    }

    #[test]
    fn a_rating_goes_by_whole_words_of_the_name() {
        let by_name = |model: &str| floor(&Gpu { model: model.into(), ..Gpu::default() }).map(f64::round);
        let rated = ["NVIDIA A100 80GB PCIe", "NVIDIA H100 NVL", "NVIDIA H200 NVL", "NVIDIA H800", "NVIDIA B200"];
        assert_eq!(rated.map(by_name), [125.0, 334.0, 334.0, 544.0, 1013.0].map(Some));
        assert_eq!(["NVIDIA RTX A1000", "NVIDIA GH200 480GB", "NVIDIA GB200"].map(by_name), [None; 3]);
        assert_eq!(floor_of("NVIDIA H100", 500, [90, 132, 1980]).map(f64::round), Some(396.0));
    }

    #[test]
    fn a_chip_with_no_known_tensor_cores_has_none() {
        assert_eq!(floor_of("NVIDIA GeForce GTX 1660", 120, [75, 22, 1785]), None);
        assert_eq!(floor_of("NVIDIA T1000", 50, [75, 14, 1395]), None);
        assert_eq!(floor_of("NVIDIA Next", 900, [140, 200, 2000]), None);
    }

    #[test]
    fn a_card_with_no_rating_has_a_quarter_of_its_chips_peak() {
        let of = |model, capability| floor_of(model, 100, [capability, 100, 1000]).map(|floor| (floor * 40.0).round());
        assert_eq!([of("A30", 80), of("GH200", 90), of("GB200", 100)], [2048.0, 4096.0, 8192.0].map(Some));
        assert_eq!([of("GeForce RTX 4090", 89), of("L4", 89), of("CMP 170HX", 80)], [Some(512.0), Some(1024.0), None]);
    }
}

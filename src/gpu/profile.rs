//! MIG profiles: their names, and how much of a GPU each is.

/// How a chip divides.
#[derive(Clone, Copy)]
pub struct Chip {
    /// The `g` of its largest profile.
    slices: u32,
    /// Those of its smallest profile.
    multiprocessors: Option<u32>,
    mebibytes: Option<u32>,
}

/// Words of the product's name, compute slices, and multiprocessors in each. The first match counts.
const CHIPS: &[(&[&str], u32, Option<u32>)] = &[
    (&["A30"], 4, Some(14)),
    (&["A100"], 7, Some(14)),
    (&["A800"], 7, Some(14)),
    (&["H100", "PCIe"], 7, Some(14)),
    (&["H800", "PCIe"], 7, Some(14)),
    (&["H100"], 7, Some(16)),
    (&["H800"], 7, Some(16)),
    (&["H200"], 7, Some(16)),
    (&["B200"], 7, Some(18)),
    (&["RTX PRO 6000"], 4, None),
    (&["RTX PRO"], 2, None),
];

impl Chip {
    pub fn of(product: &str, mebibytes: Option<u32>) -> Self {
        let known = CHIPS.iter().find(|(words, ..)| words.iter().all(|word| product.contains(word)));
        let (slices, multiprocessors) = known.map_or((7, None), |&(_, slices, each)| (slices, each));
        Self { slices, multiprocessors, mebibytes }
    }

    /// The name that the driver would give. `multiprocessors` are those of the slice, and `siblings` those of every
    /// slice in its GPU instance.
    pub fn derive_name(self, mebibytes: u32, multiprocessors: Option<u32>, siblings: Option<u32>) -> Option<String> {
        let eighths = self.mebibytes.map(|total| (f64::from(mebibytes) * 8.0 / f64::from(total)).ceil() as u32);
        let by_count = |count: Option<u32>| Some((count? / self.multiprocessors?).clamp(1, self.slices));
        let instance = by_count(siblings).or(eighths.map(|eighths| (eighths.min(8) * self.slices / 8).max(1)))?;
        // A profile is named for its eighths of the memory, of which the driver keeps a little.
        let nominal = eighths.zip(self.gigabytes()).map(|(eighths, total)| (f64::from(eighths) * total / 8.0).round());
        let usable = f64::from(mebibytes) / 1024.0;
        let gigabytes = nominal.filter(|nominal| usable >= 0.85 * nominal).unwrap_or(usable.ceil());
        let part = by_count(multiprocessors).filter(|&part| part < instance).map(|part| format!("{part}c."));
        Some(format!("{}{instance}g.{gigabytes}gb", part.unwrap_or_default()))
    }

    fn gigabytes(self) -> Option<f64> {
        self.mebibytes.map(|total| f64::from(total.div_ceil(1024)))
    }

    /// The larger of a profile's shares of the compute slices and of the memory, since others can use neither.
    /// `None` if this is not a profile's name.
    pub fn share(self, profile: &str) -> Option<f64> {
        let (instance, gigabytes) = (f64::from(slices_in(profile)?), f64::from(size(profile, "gb")?));
        let memory = self.gigabytes().map_or(0.0, |total| (gigabytes * 8.0 / total).round() / 8.0);
        let of_instance = size(profile, "c").map_or(1.0, |part| f64::from(part) / instance);
        Some((instance / f64::from(self.slices)).max(memory).min(1.0) * of_instance)
    }
}

/// The `g` of a name such as `1c.2g.10gb+me` or `a100_3g.20gb`; `None` if it is not a profile's.
pub fn slices_in(name: &str) -> Option<u16> {
    size(name, "gb").and(size(name, "g")).filter(|&slices| slices > 0)
}

fn size(name: &str, unit: &str) -> Option<u16> {
    name.split(['.', '+', '-', '_']).find_map(|field| field.strip_suffix(unit)?.parse().ok())
}

/// A whole GPU's type, such as `a100` or `rtx_4090`. It is part of `full_type`, as AutoDetect=nvml requires.
pub fn short_type(product: &str) -> String {
    let full = full_type(product);
    let model = ["nvidia_", "tesla_", "geforce_"].iter().fold(&full[..], |name, brand| name.trim_start_matches(brand));
    let number = model.find(|character: char| character.is_ascii_digit()).unwrap_or(model.len());
    model[..model[number..].find(['_', '-']).map_or(model.len(), |length| number + length)].to_owned()
}

/// The type that Slurm's own detection gives, such as `nvidia_a100-sxm4-80gb`.
pub fn full_type(product: &str) -> String {
    product.to_lowercase().replace(|character: char| !character.is_ascii_alphanumeric() && character != '-', "_")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn derives_the_drivers_names() {
        for (product, total, mebibytes, multiprocessors, siblings, expected) in [
            ("NVIDIA A30", Some(24576), 5888, 14, 14, "1g.6gb"),
            ("NVIDIA A30", Some(24576), 24192, 56, 56, "4g.24gb"),
            ("NVIDIA A100-SXM4-80GB", Some(81920), 19968, 14, 14, "1g.20gb"),
            ("NVIDIA A100-SXM4-80GB", Some(81920), 80384, 98, 98, "7g.80gb"),
            ("NVIDIA A100-SXM4-80GB", None, 9728, 14, 14, "1g.10gb"),
            ("NVIDIA A100-SXM4-40GB", Some(40960), 9856, 14, 28, "1c.2g.10gb"),
            ("NVIDIA H100 80GB HBM3", Some(81559), 20096, 26, 26, "1g.20gb"),
            ("NVIDIA H100 80GB HBM3", Some(81559), 40448, 60, 60, "3g.40gb"),
            ("NVIDIA H100 80GB HBM3", Some(81559), 40448, 64, 64, "4g.40gb"),
            ("NVIDIA H100 80GB HBM3", Some(81559), 80384, 132, 132, "7g.80gb"),
            ("NVIDIA H100 PCIe", Some(81559), 20096, 30, 30, "2g.20gb"),
            ("NVIDIA H200", Some(143771), 16384, 16, 16, "1g.18gb"),
            ("NVIDIA H200", Some(143771), 71424, 60, 60, "3g.71gb"),
            ("NVIDIA RTX PRO 6000 Blackwell", Some(97887), 48512, 94, 94, "2g.48gb"),
        ] {
            let name = Chip::of(product, total).derive_name(mebibytes, Some(multiprocessors), Some(siblings));
            assert_eq!(name.as_deref(), Some(expected), "{product}");
        }
    }

    #[test]
    fn a_share_is_of_compute_or_memory_whichever_is_more() {
        let (a100, a30) = (Chip::of("A100", Some(81920)), Chip::of("A30", Some(24576)));
        for (chip, profile, expected) in [
            (a100, "1g.10gb+me", Some(1.0 / 7.0)),
            (a100, "1g.20gb", Some(0.25)),
            (a100, "4g.40gb", Some(4.0 / 7.0)),
            (a100, "1c.2g.20gb", Some(1.0 / 7.0)),
            (a100, "7g.80gb", Some(1.0)),
            (a30, "1g.6gb", Some(0.25)),
            (a30, "4g.24gb", Some(1.0)),
            (a30, "0g.6gb", None),
            (a30, "small", None),
        ] {
            assert_eq!(chip.share(profile), expected, "{profile}");
        }
    }

    #[test]
    fn a_whole_gpu_is_named_for_its_model() {
        for (product, expected) in [
            ("NVIDIA A100-SXM4-80GB", "a100"),
            ("NVIDIA H100 80GB HBM3", "h100"),
            ("Tesla T4", "t4"),
            ("NVIDIA GeForce RTX 3090", "rtx_3090"),
            ("NVIDIA TITAN V", "titan_v"),
        ] {
            assert_eq!(short_type(product), expected);
        }
    }
}

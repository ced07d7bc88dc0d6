//! The distribution of a range's durations in a few bins, as a DDSketch. Sketches merge exactly,
//! and a quantile is within 1%.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sketches_ddsketch::{Config, DDSketch};
use std::collections::BTreeMap;

/// Bin `n` holds the durations between `GROWTH^(n - 1)` and `GROWTH^n` nanoseconds.
const GROWTH: f64 = 1.02;

/// These two are the library's defaults, which its encoding does not store. They span 12 years.
const MOST_BINS: u32 = 2048;
const LEAST_VALUE: f64 = 1e-9;

fn config() -> Config {
    Config::new((GROWTH - 1.0) / (GROWTH + 1.0), MOST_BINS, LEAST_VALUE)
}

/// The duration that stands for all in a bin.
fn middle_of(bin: i32) -> f64 {
    2.0 * GROWTH.powi(bin) / (1.0 + GROWTH)
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "Stored", into = "Stored")]
pub struct Sketch(DDSketch);

impl Default for Sketch {
    fn default() -> Self {
        Self(DDSketch::new(config()))
    }
}

impl Sketch {
    pub fn add(&mut self, duration: u64, times: u64) {
        self.0.add_with_count(duration as f64, times);
    }

    pub fn merge(&mut self, other: &Self) {
        self.0.merge(&other.0).expect("all sketches have the same bins");
    }

    /// By nearest rank, as the exact statistics are. `None` if the sketch is empty.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let count = self.0.count() as f64;
        let rank = (count * share).ceil() - 1.0;
        // The library rounds `q * (count - 1)` down to a rank, so aim between two ranks.
        let q = ((rank + 0.5) / (count - 1.0)).clamp(0.0, 1.0);
        let value = self.0.quantile(q).ok()??;
        // At the two ends it gives an exact value, which a stored sketch would not.
        Some(if value > 0.0 { middle_of(config().key(value) + 1) } else { 0.0 })
    }
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Stored {
    /// DDSketch's own binary encoding, in base 64.
    Encoded(String),
    /// Summaries of version 1 have a count for each bin. Bin -1 holds the durations of zero.
    Bins(BTreeMap<String, u64>),
}

impl From<Sketch> for Stored {
    fn from(sketch: Sketch) -> Self {
        Self::Encoded(BASE64_STANDARD.encode(sketch.0.to_java_bytes()))
    }
}

impl TryFrom<Stored> for Sketch {
    type Error = anyhow::Error;

    fn try_from(stored: Stored) -> anyhow::Result<Self> {
        let mut sketch = Self::default();
        match stored {
            // Merging refuses a sketch whose bins are not ours.
            Stored::Encoded(text) => {
                sketch.0.merge(&DDSketch::from_java_bytes(&BASE64_STANDARD.decode(text)?)?)?
            }
            Stored::Bins(bins) => {
                for (bin, count) in bins {
                    let bin: i16 = bin.parse()?;
                    let duration = if bin < 0 { 0.0 } else { middle_of(bin.into()) };
                    sketch.0.add_with_count(duration, count);
                }
            }
        }
        Ok(sketch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn stored_and_read(sketch: &Sketch) -> Sketch {
        serde_json::from_value(json!(sketch)).unwrap()
    }

    #[test]
    fn a_quantile_is_within_one_percent() {
        for duration in (0..2000).chain((11..50).map(|power| (1 << power) + 12_345)) {
            let mut sketch = Sketch::default();
            sketch.add(0, 10);
            sketch.add(duration, 80);
            sketch.add(1 << 55, 10);
            let error = stored_and_read(&sketch).quantile(0.5).unwrap() - duration as f64;
            assert!(error.abs() <= 0.01 * duration as f64, "{duration}");
        }
    }

    #[test]
    fn quantiles_go_by_nearest_rank_before_and_after_storing() {
        for count in 1..=200_i32 {
            // One duration in each of the bins from 500 on.
            let bins: BTreeMap<_, _> = (500..500 + count).map(|bin| (bin.to_string(), 1)).collect();
            let sketch: Sketch = serde_json::from_value(json!(bins)).unwrap();
            for share in [0.5, 0.99] {
                let expected = Some(middle_of(499 + (f64::from(count) * share).ceil() as i32));
                assert_eq!(sketch.quantile(share), expected, "{share} of {count}");
                assert_eq!(stored_and_read(&sketch).quantile(share), expected);
            }
        }
        assert_eq!(stored_and_read(&Sketch::default()).quantile(0.5), None);
    }

    #[test]
    fn a_damaged_sketch_is_refused_or_read_but_never_panics() {
        let mut sketch = Sketch::default();
        for power in 0..40 {
            sketch.add(1 << power, power + 1);
        }
        let bytes = sketch.0.to_java_bytes();
        let mut refused = 0;
        for (at, flip) in itertools::iproduct!(0..bytes.len(), [1, 0x10, 0x80, 0xff]) {
            let mut damaged = bytes.clone();
            damaged[at] ^= flip;
            match serde_json::from_value::<Sketch>(json!(BASE64_STANDARD.encode(damaged))) {
                Ok(read) => _ = read.quantile(0.5),
                Err(_) => refused += 1,
            }
        }
        assert!(refused > 0);
    }
}

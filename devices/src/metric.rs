//! A metric's name and unit, for the CPU and the GPU alike.

#[derive(Clone, Debug, PartialEq)]
pub struct Metric {
    pub name: String,
    /// Empty for a plain number, and for a metric that is not known.
    pub unit: String,
}

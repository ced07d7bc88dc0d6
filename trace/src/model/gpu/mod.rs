//! Gives GPU work its place in the model: devices, streams, sites and counters. [`crate::gpu`] joins
//! the work to its launches.

mod counters;
mod lay_out;
mod sites;
mod telemetry;

pub use lay_out::lay_out;

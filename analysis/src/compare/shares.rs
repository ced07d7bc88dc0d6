//! What the sampler saw inside a range in one run.

use crate::stacks::Sampled;
use nvtx_trace::model::Samples;
use nvtx_trace::protocol::sampling::State;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

const FUNCTIONS_KEPT: usize = 16;

/// The shares of the range's time, from 0 to 1, by the name of a state or a function.
#[derive(Clone, Serialize, Deserialize)]
pub struct SampledShares {
    pub samples: u64,
    pub states: BTreeMap<String, f64>,
    pub functions: BTreeMap<String, f64>,
}

impl SampledShares {
    pub(super) fn of(samples: &Samples, sampled: &Sampled) -> Self {
        let states = State::ALL.map(|state| (state.name().into(), sampled.states.share(state)));
        let mut functions = BTreeMap::new();
        for (function, share) in sampled.top_functions().into_iter().take(FUNCTIONS_KEPT) {
            *functions.entry(samples.title(function)).or_default() += share;
        }
        Self {
            samples: sampled.samples,
            states: states.into_iter().filter(|(_, share)| *share > 0.0).collect(),
            functions,
        }
    }
}

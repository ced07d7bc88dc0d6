//! What threads were doing, and in which code: from the sampler's states and stacks.

mod functions;
mod place;
mod profile;
mod sampled;
pub mod user_code;

pub use functions::{FunctionRow, function_rows};
pub use place::{Place, heaviest};
pub use profile::Profile;
pub use sampled::{Sampled, States};

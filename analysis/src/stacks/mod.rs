//! What threads were doing, and in which code: from the sampler's states and stacks.

mod functions;
mod place;
mod profile;
mod sampled;
mod threads;
mod tree;
pub mod user_code;
mod user_rows;

pub use functions::{FunctionRow, function_rows};
pub use place::{Place, call_title, heaviest};
pub use profile::Profile;
pub use sampled::{Sampled, States};
pub use threads::ThreadChoice;
pub use tree::{TreeRow, shown_functions, tree_rows};
pub use user_rows::{UserRow, user_rows};

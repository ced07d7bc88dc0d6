//! The ranges of `--annotate asgi`: one start/end range for each HTTP request.
//!
//! A range gets its name as it starts. That is before the app has chosen a route, since a request may
//! wait long for its turn on the event loop. So [`routes`] reads the app's routes, and [`names`] finds
//! the one that will be chosen. [`requests`] has the hooks.

mod names;
mod requests;
mod routes;

pub use requests::{forget_requests, on_import};

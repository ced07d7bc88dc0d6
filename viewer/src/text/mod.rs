//! How every output words numbers and names.

mod distinct;
mod escape;
mod kernels;
mod titles;

pub use distinct::{distinct, kernel_names};
pub use escape::{
    cell, elided, folded_name, for_markdown, for_spreadsheet, for_xml, printable, shortened,
};
pub use kernels::{function_name, kernel_essence};
pub use nvtx_settings::format::{
    count, counted, duration, interval, percent, qualified, quantity, signed_duration, size,
};
pub use titles::{
    clock_offsets, command_title, notes, process_title, settings_note, thread_title, trace_title,
};

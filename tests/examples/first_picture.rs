//! Serves a trace's first picture, for the browser's tests. The whole follows after a line on stdin.
//!
//! usage: first_picture TRACE

use nvtx_analysis::filter::Filter;
use nvtx_trace::model::Trace;
use nvtx_viewer::page::TraceView;
use nvtx_viewer::server::{Sequel, Server};
use std::sync::Arc;

fn main() {
    let paths = Vec::from_iter(std::env::args_os().skip(1).map(Into::into));
    let trace = Arc::new(Trace::open(&paths, &()).unwrap());
    let first = TraceView::coarse(trace.clone(), Filter::default(), 0..0);
    let whole = || {
        std::io::stdin().lines().next();
        TraceView::new(trace, Filter::default(), &())
    };
    Server::bind(None, &paths).unwrap().run(first, Sequel::Whole(Box::new(whole)), false).unwrap();
}

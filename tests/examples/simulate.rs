//! Records the puppet on the simulated GPU, for the browser's tests and the benchmark.
//!
//! usage: simulate SCRIPT [FLAGS OF record]...

use nvtx_tests::{Device, Puppet, viewer_path};

fn main() {
    let words: Vec<String> = std::env::args().skip(1).collect();
    let mut command = std::process::Command::new(viewer_path());
    command.arg("record").args(&words[1..]).arg("--").arg(Device::puppet());
    let ran = Puppet::play(Device::over("12.9").serve(&mut command), &words[0]);
    assert!(ran.status.success(), "{ran:#?}");
}

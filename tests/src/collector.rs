//! A running `nvtx-viewer listen`.

use crate::sandbox::{Ran, finish};
use crate::{Sandbox, signal};
use std::io::{BufRead, BufReader};
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};

const SIGTERM: i32 = 15;

pub struct Collector {
    child: Option<Child>,
    pub address: String,
}

impl Collector {
    pub fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        let mut command = sandbox.viewer(&format!("listen {arguments}"));
        let mut child =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut address = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut address).unwrap();
        assert!(address.contains(':'), "{:#?}", finish(child));
        Self { child: Some(child), address: address.trim().into() }
    }

    pub fn id(&self) -> i32 {
        self.child.as_ref().unwrap().id() as i32
    }

    pub fn stop(mut self) -> Ran {
        signal(self.id(), SIGTERM);
        let ran = finish(self.child.take().unwrap());
        assert!(ran.status.success(), "{ran:#?}");
        ran
    }
}

impl Drop for Collector {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

//! Drives `programs/puppet.c`, which makes the NVTX calls that it is told to.

use crate::sandbox::{Ran, finish};
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub struct Puppet(Option<Child>);

impl Puppet {
    pub fn path() -> std::path::PathBuf {
        crate::program("puppet.c")
    }

    pub fn start(command: &mut Command) -> Self {
        command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .process_group(0);
        Self(Some(command.spawn().unwrap()))
    }

    /// Runs a whole script, with commands separated by newlines or by `; `.
    pub fn play(command: &mut Command, script: &str) -> Ran {
        Self::start(command).finish(script)
    }

    /// Returns once the commands have been carried out.
    pub fn tell(&mut self, script: &str) {
        let child = self.0.as_mut().unwrap();
        let lines = format!("{}\nsay done\n", script.replace("; ", "\n"));
        child.stdin.as_mut().unwrap().write_all(lines.as_bytes()).unwrap();
        let (mut heard, mut byte) = (Vec::new(), [0]);
        while !heard.ends_with(b"done\n") {
            child.stdout.as_mut().unwrap().read_exact(&mut byte).expect("the puppet has died");
            heard.extend(byte);
        }
    }

    /// Starts the commands and does not wait for them.
    pub fn begin(&mut self, script: &str) {
        let input = self.0.as_mut().unwrap().stdin.as_mut().unwrap();
        input.write_all((script.replace("; ", "\n") + "\n").as_bytes()).unwrap();
    }

    pub fn id(&self) -> i32 {
        self.0.as_ref().unwrap().id() as i32
    }

    pub fn finish(mut self, script: &str) -> Ran {
        let mut child = self.0.take().unwrap();
        let (mut input, lines) = (child.stdin.take().unwrap(), script.replace("; ", "\n") + "\n");
        std::thread::spawn(move || input.write_all(lines.as_bytes()));
        finish(child)
    }
}

impl Drop for Puppet {
    fn drop(&mut self) {
        if let Some(child) = &mut self.0 {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

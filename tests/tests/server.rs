//! The timeline's server: who may ask, and what a bad request gets. `tests/browser` has the page.

use nvtx_tests::{Puppet, Run, Sandbox, viewer_path, wait_until};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Stdio};

struct Served {
    child: Child,
    authority: String,
    token: String,
}

impl Served {
    fn start(sandbox: &Sandbox) -> Self {
        Self::start_as("user", "trace.msgpack", sandbox)
    }

    /// Each user has a cache folder.
    fn start_as(user: &str, trace: &str, sandbox: &Sandbox) -> Self {
        let mut view = sandbox.viewer(&format!("view {trace} --no-open"));
        view.env("XDG_CACHE_HOME", sandbox.path(user));
        let mut child = view.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut url).unwrap();
        let ["http:", "", authority, token, "\n"] = url.split('/').collect::<Vec<_>>()[..] else {
            panic!("{url}")
        };
        Self { authority: authority.into(), token: token.into(), child }
    }

    fn request(&self, method: &str, host: &str, path: &str) -> (u16, String) {
        let (mut stream, mut reply) = (TcpStream::connect(&self.authority).unwrap(), Vec::new());
        write!(stream, "{method} {path} HTTP/1.1\r\nHost: {host}\r\nConnection: close\r\n\r\n")
            .unwrap();
        stream.read_to_end(&mut reply).unwrap();
        let reply = String::from_utf8_lossy(&reply);
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn recorded() -> Sandbox {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), "push secret; burst 100; pop");
    sandbox
}

#[test]
fn only_the_token_on_a_loopback_host_is_served() {
    let sandbox = recorded();
    let served = Served::start(&sandbox);
    assert!(served.authority.starts_with("127.0.0.1:"));
    let stats = format!("/{}/api/stats", served.token);
    for host in [&served.authority, "localhost:9999", "localhost"] {
        assert!(
            matches!(served.request("GET", host, &stats), (200, body) if body.contains("secret"))
        );
    }
    for (method, host, path, status, cause) in [
        ("GET", "localhost", "/", 403, "token"),
        ("GET", "localhost", "/api/stats", 403, "token"),
        ("GET", "localhost", &stats.replacen(&served.token[..4], "zzzz", 1), 403, "token"),
        ("GET", "rebound.example", &stats, 403, "Host"),
        ("GET", "localhost.example:80", &stats, 403, "Host"),
        ("POST", "localhost", &stats, 405, "GET"),
    ] {
        let (found, body) = served.request(method, host, path);
        assert!(found == status && body.contains(cause), "{method} {host} {path}: {found} {body}");
    }
}

#[test]
fn a_link_is_the_same_after_a_restart_and_no_other_users_or_traces() {
    let sandbox = recorded();
    std::fs::copy(sandbox.path("trace.msgpack"), sandbox.path("other")).unwrap();
    let token = |user, trace| Served::start_as(user, trace, &sandbox).token.clone();
    let first = token("user", "trace.msgpack");
    assert_eq!(token("user", "./trace.msgpack"), first);
    assert!(token("user", "other") != first && token("stranger", "trace.msgpack") != first);

    let secret = sandbox.path("user/nvtx-viewer/link-secret");
    assert_eq!(secret.metadata().unwrap().permissions().mode() & 0o077, 0);
    std::fs::set_permissions(&secret, PermissionsExt::from_mode(0o644)).unwrap();
    assert_ne!(token("user", "trace.msgpack"), first, "others may have read it");
    assert_eq!(token("trace.msgpack/not-a-folder", "trace.msgpack").len(), first.len());
}

#[test]
fn a_bad_request_gets_a_4xx_with_its_cause() {
    let sandbox = recorded();
    let served = Served::start(&sandbox);
    let most = u64::MAX;
    for (path, status, cause) in [
        ("../../etc/passwd", 404, "no such page"),
        ("api/everything", 404, "no such request"),
        ("api/rows?from=0&to=9&rows=0.0", 400, "pixels is missing"),
        ("api/rows?from=9&to=0&pixels=5&rows=0.0", 400, "to is before from"),
        ("api/rows?from=-1&to=9&pixels=5&rows=0.0", 400, "from"),
        ("api/rows?from=0&to=9&pixels=99999&rows=0.0", 400, "pixels must be"),
        ("api/rows?from=0&to=9&pixels=5&rows=0.7", 400, "no row 0.7"),
        ("api/nearest?track=0&row=0&start=0&direction=up", 400, "direction"),
        ("api/details?track=0&row=0&start=1", 404, "nothing starts there"),
        ("api/rows?version=5", 409, "read again"),
        ("api/stats?from=5", 400, "to is missing"),
        (&format!("api/rows?from=0&to={most}&pixels=1&rows=0.1"), 200, "burst"),
        (
            &format!("api/search?text=B&start={most}&track=9&row=9&direction=next"),
            200,
            "\"count\":100",
        ),
        (&format!("api/longest?track=0&row=0&from={most}&to={most}"), 200, "null"),
    ] {
        let (found, body) =
            served.request("GET", "localhost", &format!("/{}/{path}", served.token));
        assert!(found == status && body.contains(cause), "{path}: {found} {body}");
    }
    let port = served.authority.rsplit(':').next().unwrap();
    sandbox.viewer(&format!("view trace.msgpack --port {port}")).refuses("cannot listen on port");
}

#[test]
fn on_a_terminal_the_summary_is_followed_by_the_browser_or_a_hint() {
    let sandbox = recorded();
    sandbox
        .untraced("sh")
        .args(["-c", "printf '#!/bin/sh\\necho \"$1\" >opened\\n' >browser && chmod +x browser"])
        .ok();
    // Reads the terminal until the server is up, and then presses Ctrl-C.
    let on_terminal = "import os, pty, signal, sys, time
signal.signal(signal.SIGINT, signal.SIG_DFL)  # A background job inherits it ignored.
pid, terminal = pty.fork()
if not pid: os.execv(sys.argv[1], sys.argv[1:])
seen = b''
while b'Ctrl-C' not in seen: seen += os.read(terminal, 4096)
while os.environ['BROWSER'] and not os.path.exists('opened'): time.sleep(0.01)
time.sleep(0.1); os.write(terminal, b'\\x03'); os.waitpid(pid, 0); print(seen.decode())";
    for browser in ["", "./browser"] {
        let mut python = sandbox.untraced("python3");
        python.args(["-c", on_terminal]).arg(viewer_path()).arg("trace.msgpack");
        let shown = python
            .env("BROWSER", browser)
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY")
            .ok()
            .stdout;
        assert!(shown.find("secret").unwrap() < shown.find("http://127.0.0.1:").unwrap());
        assert_eq!(shown.contains("ssh -L"), browser.is_empty());
        wait_until(|| {
            browser.is_empty()
                || shown.contains(std::fs::read_to_string(sandbox.path("opened")).unwrap().trim())
        });
    }
}

#[test]
fn a_large_trace_is_served_whole_in_the_end() {
    let sandbox = Sandbox::default();
    Puppet::play(&mut sandbox.traced(Puppet::path()), "burst 50000000");
    let served = Served::start(&sandbox);
    let info = || -> serde_json::Value {
        let path = format!("/{}/api/info", served.token);
        serde_json::from_str(&served.request("GET", "localhost", &path).1).unwrap()
    };
    wait_until(|| info()["coarse"].is_null());
    assert_eq!(info()["tracks"][0]["count"], 50_000_000);
}

//! The local server behind the timeline page.
//!
//! It listens on loopback only. Other users of the machine are kept out by the token in the
//! URL, and other sites in the user's browser by that and the Host header.

mod api;
mod browser;
mod current;
mod follow;
mod link;
mod peer;
mod refine;
mod sequel;

pub use follow::Follower;
pub use sequel::{Sequel, first_view};

use crate::message::say;
use crate::page::{self, TraceView};
use anyhow::Context;
use api::HttpError;
use axum::Router;
use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use current::Current;
use link::Link;
use peer::Peer;
use refine::Refiner;
use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;

pub struct Server {
    listener: TcpListener,
    token: String,
}

struct ServerState {
    token: String,
    current: Arc<Current>,
    refiner: Option<Refiner>,
}

impl Server {
    /// Without a port it takes that of the traces' link, or else any free one.
    pub fn bind(port: Option<u16>, traces: &[PathBuf]) -> anyhow::Result<Self> {
        let (link, listen) =
            (Link::to(traces)?, |port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)));
        let listener = port
            .map_or_else(|| listen(link.port).or_else(|_| listen(0)), listen)
            .with_context(|| format!("cannot listen on port {}", port.unwrap_or(link.port)))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, token: link.token })
    }

    /// Serves until the process is interrupted.
    pub fn run(
        self,
        trace_view: TraceView,
        sequel: Sequel,
        open_browser: bool,
    ) -> anyhow::Result<()> {
        let port = self.listener.local_addr()?.port();
        let url = format!("http://127.0.0.1:{port}/{}/", self.token);
        writeln!(std::io::stdout(), "{url}")?;

        browser::show(&url, port, open_browser);
        say("serving the timeline; Ctrl-C ends it");

        let (current, refiner) = match sequel {
            Sequel::None => (Current::new(trace_view, None, false), None),
            Sequel::Following(follower) => (follower.spawn(trace_view), None),
            Sequel::Whole(whole) => {
                let current = Current::new(trace_view, None, false);
                refine::complete(current.clone(), whole);
                (current.clone(), Some(Refiner::spawn(&current)))
            }
        };
        let state = Arc::new(ServerState { token: self.token, current, refiner });
        let serve = async {
            axum::serve(
                tokio::net::TcpListener::from_std(self.listener)?,
                Router::new()
                    .fallback(respond)
                    .with_state(state)
                    .into_make_service_with_connect_info::<Peer>(),
            )
            .await
        };
        Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(serve)?)
    }
}

async fn respond(
    State(state): State<Arc<ServerState>>,
    ConnectInfo(peer): ConnectInfo<Peer>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let answered =
        tokio::task::spawn_blocking(move || state.answer(peer, &method, &uri, &headers)).await;
    let failed =
        HttpError(StatusCode::INTERNAL_SERVER_ERROR, "the viewer failed; see its terminal".into());
    let (status, kind, body) = match answered.unwrap_or(Err(failed)) {
        Ok((kind, body)) => (StatusCode::OK, kind, body),
        Err(HttpError(status, cause)) => (status, "text/plain; charset=utf-8", cause.into_bytes()),
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::X_FRAME_OPTIONS, "DENY"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    (status, headers, body).into_response()
}

impl ServerState {
    fn answer(
        &self,
        peer: Peer,
        method: &Method,
        uri: &Uri,
        headers: &HeaderMap,
    ) -> Result<api::Answer, HttpError> {
        let refuse = |status, cause: &str| Err(HttpError(status, cause.into()));
        // Any port is fine, since a tunnel may change it.
        let host = headers
            .get(header::HOST)
            .and_then(|host| host.to_str().ok()?.parse::<axum::http::uri::Authority>().ok());
        if !host.is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())) {
            return refuse(StatusCode::FORBIDDEN, "the Host header must be 127.0.0.1 or localhost");
        }
        let path = uri.path().trim_start_matches('/');
        let (token, route) = path.split_once('/').unwrap_or((path, ""));
        if !nvtx_protocol::handshake::same_secret(token, &self.token) {
            return refuse(
                StatusCode::FORBIDDEN,
                "the token is missing or wrong; use the URL that nvtx-viewer printed",
            );
        }
        match route.strip_prefix("api/") {
            _ if peer.is_another_user => refuse(
                StatusCode::FORBIDDEN,
                "this link belongs to another user; ask for an export",
            ),
            _ if method != Method::GET && method != Method::HEAD => {
                refuse(StatusCode::METHOD_NOT_ALLOWED, "only GET is served")
            }
            Some(endpoint) => {
                api::answer(&self.current.get(), self.refiner.as_ref(), endpoint, uri)
            }
            None if route.is_empty() => {
                Ok(("text/html; charset=utf-8", page::html(None).into_bytes()))
            }
            None => refuse(StatusCode::NOT_FOUND, "there is no such page"),
        }
    }
}

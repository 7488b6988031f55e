//! The routes, on a thread of their own.

use std::net::{SocketAddr, TcpListener};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use axum::extract::{ConnectInfo, Path, Request, State};
use axum::http::{HeaderValue, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use millrace_cluster::NodeView;
use millrace_console as console;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::access::{Connection, Token};
use super::job::{JobPage, Screen};
use super::listener::Bounded;
use super::node::NodePage;
use super::{Address, STACK_BYTES, metrics};
use crate::monitor::{self, Because, Finding, Monitor};

/// A request for the end is held for this long, and looks for it this often.
const HOLD: Duration = Duration::from_secs(15);
const LOOK_EVERY: Duration = Duration::from_millis(25);
/// The longest that a process stays to tell the open pages of its end.
const FAREWELL: Duration = Duration::from_secs(2);
const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 8] = [
    ("/", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("/page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("/page.js", SCRIPT, include_str!("page/page.js")),
    ("/dom.js", SCRIPT, include_str!("page/dom.js")),
    ("/format.js", SCRIPT, include_str!("page/format.js")),
    ("/graph.js", SCRIPT, include_str!("page/graph.js")),
    ("/job.js", SCRIPT, include_str!("page/job.js")),
    ("/node.js", SCRIPT, include_str!("page/node.js")),
];
/// With trusted types, the browser itself refuses to make markup of a string.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

enum Subject {
    Job(JobPage),
    Node(NodePage),
}

pub struct Page {
    address: Address,
    pub socket: SocketAddr,
    pub token: Token,
    /// Why the job starts again, if it does.
    restart: Option<String>,
    /// Tells this process from a later one on the same port.
    instance: String,
    /// Empty while the job starts, which may take until its input has begun.
    subject: OnceLock<Subject>,
    end: OnceLock<Finding>,
    /// Each request for the end holds a copy.
    watchers: Arc<()>,
}

impl Page {
    pub fn show_job(&self, monitor: Arc<Monitor>) {
        self.subject.get_or_init(|| Subject::Job(JobPage::new(monitor)));
    }

    pub fn show_node(&self, node: NodeView) -> Result<()> {
        let page = NodePage::start(node)?;
        self.subject.get_or_init(|| Subject::Node(page));
        Ok(())
    }

    /// Returns once the browsers that have the page open have been told. With none, that is at once.
    pub fn end(&self, end: Finding) {
        let (started, is_watched) = (Instant::now(), || Arc::strong_count(&self.watchers) > 1);
        let was_watched = is_watched();
        if let Some(monitor) = self.monitor().filter(|_| was_watched && end.state == monitor::State::Trouble) {
            monitor.job.await_last_reports();
        }
        self.end.get_or_init(|| end);
        while is_watched() && started.elapsed() < FAREWELL {
            std::thread::sleep(LOOK_EVERY);
        }
        if was_watched {
            // Their answers have been made, and must still be sent.
            std::thread::sleep(FAREWELL / 10);
        }
    }

    fn monitor(&self) -> Option<&Monitor> {
        if let Subject::Job(job) = self.subject.get()? { Some(&job.monitor) } else { None }
    }

    fn node(&self) -> Option<NodePage> {
        if let Subject::Node(node) = self.subject.get()? { Some(node.clone()) } else { None }
    }

    fn admits(&self, uri: &Uri, connection: &Connection) -> bool {
        let mut tokens = parameters(uri).filter_map(|parameter| parameter.strip_prefix("token="));
        tokens.any(|token| self.token.matches(token)) || connection.is_of_own_user()
    }

    fn status(&self, uri: &Uri, is_admitted: bool) -> Json<Value> {
        let end = self.end.get();
        let mut status = match self.subject.get() {
            _ if !is_admitted => private(),

            Some(Subject::Job(job)) => job.status(screen(uri), end),
            Some(Subject::Node(node)) => node.status(),
            None => {
                let verdict = end.cloned().unwrap_or_else(|| Finding::starting(self.restart.clone()));
                json!({ "verdict": verdict, "job": null })
            }
        };
        status["has_ended"] = end.is_some().into();
        status["instance"] = self.instance.as_str().into();
        Json(status)
    }
}

/// Even a verdict may quote a key or a record.
fn private() -> Value {
    let detail = "Open it as the user who runs it, on its own machine, or at the address with a token that it printed when it began.";
    json!({ "verdict": monitor::State::Waiting.because("This page is private", detail), "job": null })
}

fn screen(uri: &Uri) -> Screen {
    if parameters(uri).any(|parameter| parameter == "narrow") { Screen::Narrow } else { Screen::Wide }
}

fn parameters(uri: &Uri) -> impl Iterator<Item = &str> {
    uri.query().unwrap_or_default().split('&')
}

/// `restart` says why the job starts again, if it does. Then the page has been announced already, with this token.
pub fn serve(address: Address, token: Token, restart: Option<String>) -> Result<Arc<Page>> {
    let listener = TcpListener::bind(address.socket).with_context(|| {
        format!("cannot serve the status page on {}; give --ui another address, or 0 for a free port", address.socket)
    })?;
    listener.set_nonblocking(true)?;
    let socket = listener.local_addr()?;
    if restart.is_none() {
        console::line(&format!("status page at http://{socket}/"));
        console::line(&format!("other users and machines need its token: /?token={token}"));
    }
    let (subject, end, watchers) = Default::default();
    let page = Arc::new(Page {
        address,
        socket,
        token,
        restart,
        instance: millrace_remote::unique_token(),
        subject,
        end,
        watchers,
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?;
    let server =
        axum::serve(Bounded::new(listener), routes(page.clone()).into_make_service_with_connect_info::<Connection>());
    let thread = std::thread::Builder::new().name("status page".into()).stack_size(STACK_BYTES);
    thread.spawn(move || runtime.block_on(server.into_future()))?;
    Ok(page)
}

fn routes(page: Arc<Page>) -> Router {
    let files = FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let file = get(move || async move { ([(header::CONTENT_TYPE, kind)], text) });
        router.route(path, file.clone()).route(&format!("/jobs/{{name}}{path}"), file)
    });
    (files
        .route("/status", get(status))
        .route("/status/end", get(end))
        .route("/metrics", get(metrics))
        .route("/jobs/{name}/status", get(status_of_job))
        .route("/jobs/{name}/status/end", get(end))
        .route("/jobs/{name}/metrics", get(metrics_of_job))
        .route("/healthz", get(health)))
    .layer(middleware::from_fn_with_state(page.clone(), guard))
    .with_state(page)
}

async fn guard(State(page): State<Arc<Page>>, request: Request, next: Next) -> Response {
    let is_own = |host: &HeaderValue| host.to_str().is_ok_and(|host| page.address.answers_to(host));
    // Browsers always name a host, but some health checkers do not.
    let mut response = match request.headers().get(header::HOST).is_none_or(is_own) {
        true => next.run(request).await,
        false => (StatusCode::FORBIDDEN, "ask for this page as localhost, or by its IP address\n").into_response(),
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::CONNECTION, "close"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn status(
    State(page): State<Arc<Page>>,
    ConnectInfo(connection): ConnectInfo<Connection>,
    uri: Uri,
) -> Json<Value> {
    page.status(&uri, page.admits(&uri, &connection))
}

/// Answers with the last status when the job ends, or with nothing after a while.
async fn end(State(page): State<Arc<Page>>, ConnectInfo(connection): ConnectInfo<Connection>, uri: Uri) -> Response {
    let is_admitted = page.admits(&uri, &connection);
    let (_watching, started) = (page.watchers.clone(), Instant::now());
    while page.end.get().is_none() {
        if started.elapsed() > HOLD {
            return StatusCode::NO_CONTENT.into_response();
        }
        tokio::time::sleep(LOOK_EVERY).await;
    }
    page.status(&uri, is_admitted).into_response()
}

async fn status_of_job(
    State(page): State<Arc<Page>>,
    ConnectInfo(connection): ConnectInfo<Connection>,
    Path(name): Path<String>,
    uri: Uri,
) -> Result<Json<Value>, StatusCode> {
    let node = page.node().ok_or(StatusCode::NOT_FOUND)?;
    if !page.admits(&uri, &connection) {
        return Ok(Json(private()));
    }
    let status = spawn_blocking(move || node.status_of_job(&name, screen(&uri))).await;
    status.map(Json).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
}

async fn metrics(State(page): State<Arc<Page>>) -> impl IntoResponse {
    let text = match page.subject.get() {
        Some(Subject::Job(job)) => metrics::encode(|registry| metrics::of_running(registry, &job.monitor)),
        Some(Subject::Node(node)) => node.metrics(),
        None => metrics::encode(|_| {}),
    };
    ([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text)
}

async fn metrics_of_job(
    State(page): State<Arc<Page>>,
    Path(name): Path<String>,
) -> Result<impl IntoResponse, StatusCode> {
    let node = page.node().ok_or(StatusCode::NOT_FOUND)?;
    let text = spawn_blocking(move || node.metrics_of_job(&name)).await.ok().flatten();
    Ok(([(header::CONTENT_TYPE, metrics::CONTENT_TYPE)], text.ok_or(StatusCode::NOT_FOUND)?))
}

/// Silent input is no illness, but workers that stand still for longer than any plugin may are.
async fn health(State(page): State<Arc<Page>>) -> (StatusCode, String) {
    match page.monitor().and_then(Monitor::stall) {
        Some(stall) => (StatusCode::SERVICE_UNAVAILABLE, format!("stalled for {} s\n", stall.as_secs())),
        None if page.subject.get().is_none() => (StatusCode::OK, "starting\n".into()),
        None => (StatusCode::OK, "ok\n".into()),
    }
}

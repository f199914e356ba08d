//! `hubctl dashboard`: a read-only page of the fleet, on loopback.
//!
//! The server writes all of the HTML, with every text escaped, and all that a visitor chooses is in the URL. The script
//! only fetches the page again when the fleet has changed, and moves the focus.

mod inspect;
mod map;
mod page;
mod route;

use std::{convert::Infallible, net::Ipv4Addr, time::Duration};

use axum::{
    Router,
    extract::{Query, Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response, Sse, sse::Event},
    routing::get,
};
use fairlead_shared::{name::Workspace, random, server};
use futures::{Stream, stream};
use tokio::sync::watch;

use self::route::Route;
use crate::{
    connect::Hub,
    fleet::{Fleet, Mirror, Scope},
    output,
};

const REFRESH: Duration = Duration::from_millis(500);
const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];
const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css", include_str!("style.css")),
    ("live.js", "text/javascript", include_str!("live.js")),
    ("icon.svg", "image/svg+xml", include_str!("icon.svg")),
];

#[derive(clap::Args)]
#[command(after_help = "Example:\n  hubctl dashboard --port 8090")]
pub struct Options {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long)]
    port: Option<u16>,
}

#[derive(Clone)]
struct Site {
    workspace: Workspace,
    fleet: watch::Receiver<Fleet>,
}

pub async fn run(options: Options, hub: Hub) -> anyhow::Result<()> {
    let listener = server::listen("--port", (Ipv4Addr::LOCALHOST, options.port.unwrap_or(0)).into()).await?;
    let (address, mirror) = (listener.local_addr()?, Mirror::default());
    let serve = async {
        // Other users of this machine can reach loopback too, but not with the rights of this one's kubeconfig.
        let base = format!("/{}{}/", random::unique(), random::unique());
        let routes = Router::new().route(&base, get(show)).route(&format!("{base}changes"), get(changes));
        let routes = ASSETS.into_iter().fold(routes, |routes, (file, kind, text)| {
            routes.route(&format!("{base}{file}"), get(async move || ([(header::CONTENT_TYPE, kind)], text)))
        });
        let site = Site { workspace: hub.workspace.clone(), fleet: mirror.subscribe().await };
        let lost = async || (StatusCode::NOT_FOUND, "Open the address that hubctl dashboard printed.\n");
        output::say(&format!("http://{address}{base}"))?;
        output::tell("Open that in a browser. Ctrl-C stops it.");
        Ok(axum::serve(listener, routes.fallback(lost).layer(middleware::from_fn(guard)).with_state(site)).await?)
    };
    tokio::select! { failed = serve => failed, failed = mirror.follow(&hub, &Scope::All) => failed }
}

/// Another site can have its own name lead to loopback, but the browser then says that name. Any port will do, for
/// whoever forwards it.
async fn guard(request: Request, next: Next) -> Response {
    let host =
        request.headers().get(header::HOST).and_then(|host| axum::http::uri::Authority::try_from(host.as_bytes()).ok());
    if !host.is_some_and(|host| ["127.0.0.1", "localhost", "[::1]"].contains(&host.host())) {
        return (StatusCode::FORBIDDEN, "This page is served only as 127.0.0.1 or localhost.\n").into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn show(State(site): State<Site>, Query(route): Query<Route>) -> Html<String> {
    Html(page::page(&site.workspace, &site.fleet.borrow(), &route).into_string())
}

/// One event at once, for whatever changed since the page was made, and then one for each change.
async fn changes(State(mut site): State<Site>) -> Sse<impl Stream<Item = Result<Event, Infallible>>> {
    site.fleet.mark_changed();
    Sse::new(stream::unfold(site.fleet, async |mut fleet| {
        fleet.changed().await.ok()?;
        tokio::time::sleep(REFRESH).await;
        fleet.mark_unchanged();
        Some((Ok(Event::default().data("changed")), fleet))
    }))
}

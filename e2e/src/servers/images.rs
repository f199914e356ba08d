//! A real OCI registry, behind a front that adds what hosted ones have: logins, short pages and a rate limit.

use std::sync::Arc;

use axum::{
    extract::Request,
    response::{IntoResponse, Response},
};
use fairlead_shared::{
    content::Digest,
    json::{self, items},
};
use http::{StatusCode, header};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::front::{BASIC, Front, Registry, challenge, encoded_login, has_login};

const PAGE: usize = 2;
const TOKEN: &str = "a-token";

#[derive(Clone, Copy)]
pub enum Login {
    Basic,
    Bearer,
    /// As public images have it: a token, for anyone who asks.
    OpenBearer,
}

pub struct ImageServer {
    front: Front,
    behind: Arc<Behind>,
}

struct Behind {
    registry: Arc<Registry>,
    login: Login,
    /// The `Retry-After` for the next request, if that is to be refused.
    throttle: Mutex<Option<u32>>,
    arrivals: Mutex<Vec<Instant>>,
}

impl ImageServer {
    pub async fn start(login: Login) -> Self {
        let (throttle, arrivals) = Default::default();
        let behind = Arc::new(Behind { registry: Registry::start().await, login, throttle, arrivals });
        let shared = behind.clone();
        Self { front: Front::serve(move |request| shared.clone().answer(request)), behind }
    }

    pub fn image(&self) -> String {
        format!("{}/team/web", self.front.port)
    }

    /// The same image, with no TLS and no login.
    pub fn plain_image(&self) -> String {
        format!("{}/team/web", self.behind.registry.port)
    }

    pub fn credentials(&self) -> Value {
        self.front.credentials()
    }

    pub fn docker_credentials(&self) -> Value {
        let config = json!({"auths": {self.front.port.to_string(): {"auth": encoded_login()}}});
        json!({".dockerconfigjson": config.to_string(), "ca.crt": self.credentials()["ca.crt"]})
    }

    /// Pushes an image with no layers, and returns its digest.
    pub async fn push(&self, tag: &str) -> String {
        let kind = "application/vnd.oci.image.manifest.v1+json";
        let config =
            json!({"mediaType": "application/vnd.oci.image.config.v1+json", "size": 2, "digest": Digest::of(b"{}")});
        let manifest = json::bytes(
            &json!({"schemaVersion": 2, "mediaType": kind, "config": config, "layers": [], "annotations": {"tag": tag}}),
        );
        let url = format!("http://{}/v2/team/web/manifests/{tag}", self.behind.registry.port);
        let pushed =
            crate::http_client().put(url).header(header::CONTENT_TYPE, kind).body(manifest.clone()).send().await;
        pushed.and_then(reqwest::Response::error_for_status).expect("push an image");
        Digest::of(&manifest).into()
    }

    /// Refuses the next request with 429.
    pub fn throttle(&self, retry_after: u32) {
        *self.behind.throttle.lock() = Some(retry_after);
    }

    pub fn arrivals(&self) -> Vec<Instant> {
        self.behind.arrivals.lock().clone()
    }
}

impl Behind {
    async fn answer(self: Arc<Self>, request: Request) -> Response {
        self.arrivals.lock().push(Instant::now());
        if let Some(seconds) = self.throttle.lock().take() {
            return (StatusCode::TOO_MANY_REQUESTS, [(header::RETRY_AFTER, seconds)]).into_response();
        }
        let (path, query) = (request.uri().path().to_owned(), request.uri().query().unwrap_or_default().to_owned());
        let has_token = request.headers().get(header::AUTHORIZATION).is_some_and(|it| *it == format!("Bearer {TOKEN}"));
        match self.login {
            Login::Basic if !has_login(&request) => challenge(BASIC),
            Login::Bearer if path == "/token" && !has_login(&request) => challenge(BASIC),
            _ if path == "/token" && query == "service=test&scope=repository%3Ateam%2Fweb%3Apull" => {
                json!({"token": TOKEN}).to_string().into_response()
            }
            Login::Bearer | Login::OpenBearer if !has_token => {
                let host = request.headers()[header::HOST].to_str().unwrap_or_default();
                challenge(&format!("Bearer realm=\"https://{host}/token\",service=\"test\""))
            }
            _ if path.ends_with("/tags/list") => {
                self.page(&path, query.strip_prefix("cursor=").map_or(0, |it| it.parse().expect("our cursor"))).await
            }
            _ => self.registry.forward(request).await,
        }
    }

    /// With a cursor that only this server understands, as some registries have it.
    async fn page(&self, path: &str, from: usize) -> Response {
        let all = self.registry.forward(Request::get(path).body(Default::default()).expect("a valid request")).await;
        let all: Value =
            json::parse(&axum::body::to_bytes(all.into_body(), usize::MAX).await.expect("a body")).expect("JSON");
        let rest = items(&all["tags"]).get(from..).unwrap_or_default();
        let link =
            (rest.len() > PAGE).then(|| [(header::LINK, format!("<{path}?cursor={}>; rel=\"next\"", from + PAGE))]);
        (link, json!({"tags": rest[..rest.len().min(PAGE)]}).to_string()).into_response()
    }
}

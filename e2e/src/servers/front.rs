//! An HTTPS address with a private CA, and the real OCI registry that may stand behind it.

use std::{io, net::SocketAddr, sync::Arc};

use axum::{
    Router,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
    serve::Listener,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{StatusCode, header};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

use crate::{Port, Process, background::Task, command, tool};

const USERNAME: &str = "robot";
/// With characters that a URL or a shell would take for its own.
pub const PASSWORD: &str = "s3cret-of/the:100%41@server";

pub struct Front {
    _server: Task,
    pub port: Port,
    ca: String,
}

struct TlsListener(TcpListener, TlsAcceptor);

impl Listener for TlsListener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        loop {
            let (connection, from) = Listener::accept(&mut self.0).await;
            let _ = connection.set_nodelay(true);
            if let Ok(secured) = self.1.accept(connection).await {
                return (secured, from);
            }
        }
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.0.local_addr()
    }
}

impl Front {
    pub fn serve<F>(answer: impl Fn(Request) -> F + Clone + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let (port, (ca, acceptor)) = (Port::reserve(), tls().expect("make certificates"));
        let listener = std::net::TcpListener::bind(port.addr()).expect("listen");
        listener.set_nonblocking(true).expect("make the listener non-blocking");
        let server = Task::spawn(async move {
            let listener = TlsListener(TcpListener::from_std(listener).expect("register the listener"), acceptor);
            axum::serve(listener, Router::new().fallback(answer)).await.expect("serve");
        });
        Self { _server: server, port, ca }
    }

    /// The `stringData` of a Secret that gives access.
    pub fn credentials(&self) -> Value {
        json!({"username": USERNAME, "password": PASSWORD, "ca.crt": self.ca})
    }
}

fn tls() -> Result<(String, TlsAcceptor), Box<dyn std::error::Error>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, fairlead_shared::random::unique());
    let (ca, key) = (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &ca)?;
    let config = rustls::ServerConfig::builder_with_provider(fairlead_shared::trust::provider())
        .with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())?;
    Ok((ca.pem(), Arc::new(config).into()))
}

/// The `auth` of a docker config, and of a Basic login.
pub fn encoded_login() -> String {
    BASE64_STANDARD.encode(format!("{USERNAME}:{PASSWORD}"))
}

pub fn has_login(request: &Request) -> bool {
    request.headers().get(header::AUTHORIZATION).is_some_and(|given| *given == format!("Basic {}", encoded_login()))
}

pub fn challenge(with: &str) -> Response {
    (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, with.to_owned())]).into_response()
}

pub const BASIC: &str = "Basic realm=\"test\"";

/// `crane`'s, over plain HTTP and with no login.
pub struct Registry {
    _process: Process,
    pub port: Port,
}

impl Registry {
    pub async fn start() -> Arc<Self> {
        let (port, mut crane) = (Port::reserve(), command(tool("crane")));
        crane.args(["registry", "serve", "--address", &port.to_string()]);
        let process = Process::spawn(crane);
        process.wait_until_ready(|| async { TcpStream::connect(port.addr()).await.is_ok() }).await;
        Arc::new(Self { _process: process, port })
    }

    /// Passes on a request with no body.
    pub async fn forward(&self, request: Request) -> Response {
        let url = format!("http://{}{}", self.port, request.uri());
        let answer =
            crate::http_client().request(request.method().clone(), url).send().await.expect("reach the registry");
        let (status, headers) = (answer.status(), answer.headers().clone());
        (status, headers, Body::from(answer.bytes().await.expect("read the registry's answer"))).into_response()
    }
}

//! A chart repository and a real OCI registry behind one HTTPS address, with a private CA and a login.

use std::{
    fs, io,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_rustls::TlsAcceptor;

use crate::{Port, Process, background::Task, command, output, scratch_dir, tool};

const USERNAME: &str = "robot";

pub struct ChartServer {
    _front: Task,
    _registry: Process,
    port: Port,
    registry_port: Port,
    ca: String,
    files: PathBuf,
}

impl ChartServer {
    pub const PASSWORD: &str = "s3cret-of-the-registry";

    pub async fn start() -> Self {
        let (port, registry_port, files) = (Port::reserve(), Port::reserve(), scratch_dir("charts"));
        let mut crane = command(tool("crane"));
        crane.args(["registry", "serve", "--address", &registry_port.to_string()]);
        let registry = Process::spawn(crane);
        registry.wait_until_ready(|| async { TcpStream::connect(registry_port.addr()).await.is_ok() }).await;

        let (ca, acceptor) = tls().expect("make certificates");
        let listener = std::net::TcpListener::bind(port.addr()).expect("listen");
        listener.set_nonblocking(true).expect("make the listener non-blocking");
        let (served, behind) = (files.clone(), registry_port.addr());
        let front = Task::spawn(async move {
            let listener = TcpListener::from_std(listener).expect("register the listener");
            while let Ok((connection, _)) = listener.accept().await {
                let (handshake, served) = (acceptor.accept(connection), served.clone());
                tokio::spawn(async move { answer(handshake.await?, &served, behind).await });
            }
        });
        Self { _front: front, _registry: registry, port, registry_port, ca, files }
    }

    pub fn repository(&self) -> String {
        format!("https://{}", self.port)
    }

    pub fn registry(&self) -> String {
        format!("oci://{}/charts", self.port)
    }

    /// The `stringData` of a Secret that gives access.
    pub fn credentials(&self) -> Value {
        json!({"username": USERNAME, "password": Self::PASSWORD, "ca.crt": self.ca})
    }

    /// Puts a chart's directory into both the repository and the registry, as this version.
    pub async fn publish(&self, chart: &Path, name: &str, version: &str) {
        let (archive, registry) = (format!("{name}-{version}.tgz"), format!("oci://{}/charts", self.registry_port));
        let chart = chart.to_string_lossy();
        for arguments in [
            &["package", &chart, "--version", version][..],
            &["repo", "index", "."],
            &["push", &archive, &registry, "--plain-http"],
        ] {
            let mut helm = command(tool("helm"));
            helm.current_dir(&self.files).args(arguments);
            let ended = output(helm, "").await;
            assert!(ended.status.success(), "helm {arguments:?}: {}", String::from_utf8_lossy(&ended.stderr));
        }
    }
}

fn tls() -> Result<(String, TlsAcceptor), Box<dyn std::error::Error>> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(rcgen::DnType::CommonName, "charts");
    let (ca, key) = (CertifiedIssuer::self_signed(params, KeyPair::generate()?)?, KeyPair::generate()?);
    let certificate = CertificateParams::new(["127.0.0.1".to_owned()])?.signed_by(&key, &ca)?;
    let config = rustls::ServerConfig::builder_with_provider(fairlead_shared::trust::provider())
        .with_safe_default_protocol_versions()?;
    let config = config.with_no_client_auth().with_single_cert(vec![certificate.into()], key.into())?;
    Ok((ca.pem(), Arc::new(config).into()))
}

/// One request with no body, after which the connection closes.
async fn answer(connection: impl AsyncRead + AsyncWrite + Unpin, files: &Path, registry: SocketAddr) -> io::Result<()> {
    let (mut connection, mut head) = (BufReader::new(connection), String::new());
    while connection.read_line(&mut head).await? > "\r\n".len() {}
    let path = head.split(' ').nth(1).unwrap_or_default();
    let is_known = head.contains(&BASE64_STANDARD.encode(format!("{USERNAME}:{}", ChartServer::PASSWORD)));
    if is_known && path.starts_with("/v2/") {
        let mut registry = TcpStream::connect(registry).await?;
        registry.write_all(format!("{}\r\nConnection: close\r\n\r\n", head.trim_end()).as_bytes()).await?;
        tokio::io::copy(&mut registry, &mut connection).await?;
    } else {
        let (status, body) = match fs::read(files.join(path.replace('/', ""))) {
            _ if !is_known => ("401 Unauthorized\r\nWWW-Authenticate: Basic realm=\"charts\"", Vec::new()),
            Ok(body) => ("200 OK", body),
            Err(_) => ("404 Not Found", Vec::new()),
        };
        let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
        connection.write_all(&[head.as_bytes(), &body].concat()).await?;
    }
    connection.shutdown().await
}

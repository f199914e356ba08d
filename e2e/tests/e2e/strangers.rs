//! Connections to the gateway that never show who is calling.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use fairlead_e2e::{Caller, ControlPlane, Hub, Port, Workspace, eventually};
use fairlead_shared::{json::text, server::raise_file_limit, trust};
use futures::future::join_all;
use rustls::{
    ClientConfig, RootCertStore,
    pki_types::{CertificateDer, PrivatePkcs8KeyDer, ServerName, pem::PemObject},
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::scene::*;

/// Less than the ten seconds after which a silent connection is closed anyway.
const SOON: Duration = Duration::from_secs(8);

async fn lone_hub() -> Hub {
    raise_file_limit();
    Hub::on(Arc::new(ControlPlane::bare().await)).await
}

/// Opens connections that send these bytes and no more.
async fn crowd(port: &Port, count: usize, bytes: &[u8]) -> Vec<TcpStream> {
    let mut connections = Vec::new();
    for _ in 0..count {
        let connecting = timeout(SOON, TcpStream::connect(port.addr()));
        let mut connection = connecting.await.expect("the hub should go on accepting").unwrap();
        connection.write_all(bytes).await.unwrap();
        connections.push(connection);
    }
    connections
}

fn open_files(hub: &Hub) -> usize {
    std::fs::read_dir(format!("/proc/{}/fd", hub.process.pid())).unwrap().count()
}

async fn connector(hub: &Hub, has_certificate: bool) -> TlsConnector {
    let secret = hub.plane.get("/api/v1/namespaces/fairlead-system/secrets/fairlead-ca").await.unwrap();
    let authority = BASE64_STANDARD.decode(text(&secret["data"]["tls.crt"])).unwrap();
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_slice(&authority).unwrap()).unwrap();
    let builder = ClientConfig::builder_with_provider(trust::provider()).with_safe_default_protocol_versions().unwrap();
    let builder = builder.with_root_certificates(roots);
    if !has_certificate {
        return Arc::new(builder.with_no_client_auth()).into();
    }
    let key = rcgen::KeyPair::generate().unwrap();
    let certificate = rcgen::CertificateParams::default().self_signed(&key).unwrap();
    let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
    Arc::new(builder.with_client_auth_cert(vec![certificate.into()], key).unwrap()).into()
}

/// Finishes a handshake, and sends these bytes and no more.
async fn secured(hub: &Hub, connector: &TlsConnector, bytes: &[u8]) -> TlsStream<TcpStream> {
    let connection = TcpStream::connect(hub.listen.addr()).await.unwrap();
    let mut connection = connector.connect(ServerName::from(hub.listen.addr().ip()), connection).await.unwrap();
    connection.write_all(bytes).await.unwrap();
    connection
}

/// HTTP/2's preface, and the headers of a Join whose request never follows.
fn stalled_join() -> Vec<u8> {
    let mut headers = Vec::new();
    for (name, value) in [(":method", "POST"), (":scheme", "https"), (":path", "/fairlead.link.v1.Gateway/Join")] {
        headers.extend([&[0, name.len() as u8], name.as_bytes(), &[value.len() as u8], value.as_bytes()].concat());
    }
    let settings_frame = [0, 0, 0, 4, 0, 0, 0, 0, 0];
    let headers_frame = [0, 0, headers.len() as u8, 1, 4, 0, 0, 0, 1];
    [&b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"[..], &settings_frame, &headers_frame, &headers].concat()
}

async fn closed(mut connection: impl AsyncRead + Unpin) {
    let _ = connection.read_to_end(&mut Vec::new()).await;
}

#[tokio::test]
async fn thousands_of_silent_connections_from_its_own_address_keep_no_agent_out_and_hold_few_files() {
    let hub = lone_hub().await;
    let workspace = Workspace::new(&hub, "default").await;
    let token = workspace.token(&[]).await;
    let _silent = crowd(&hub.listen, 5000, b"").await;
    let linking = async {
        let caller = Caller::join(&hub, &token, EDGE).await;
        caller.open(caller.hello()).await.unwrap()
    };
    let _link = timeout(SOON, linking).await.expect("the agent should get a link");
    assert!(open_files(&hub) < 4200);
    assert!(hub.metric("refusals_total{reason=\"stranger\"}").await > 900);
    eventually("it is online", || workspace.is_online(EDGE)).await;
}

#[tokio::test]
async fn connections_that_stall_at_any_step_make_way_for_an_agent_and_are_closed_while_its_stream_stays() {
    let hub = lone_hub().await;
    let workspace = Workspace::new(&hub, "default").await;
    let caller = Caller::join(&hub, &workspace.token(&[]).await, EDGE).await;
    let (anonymous, unknown) = (connector(&hub, false).await, connector(&hub, true).await);
    let after_handshake = [
        secured(&hub, &anonymous, b"").await,
        secured(&hub, &unknown, b"").await,
        secured(&hub, &unknown, &stalled_join()).await,
    ];
    // More than there are seats, each with the first byte of a handshake.
    let in_handshake = crowd(&hub.listen, 1100, &[0x16]).await;

    let linking = timeout(SOON, caller.open(caller.hello())).await;
    let (_sender, mut stream) = linking.expect("the agent should get a link").unwrap();
    let linked = tokio::time::Instant::now();
    let closing = async {
        join_all(after_handshake.map(closed)).await;
        join_all(in_handshake.into_iter().map(closed)).await;
    };
    timeout(Duration::from_secs(40), closing).await.expect("every stranger should be closed");
    let ending = async { while let Ok(Some(_)) = stream.message().await {} };
    assert!(tokio::time::timeout_at(linked + Duration::from_secs(21), ending).await.is_err(), "its stream should stay");
    assert_eq!(hub.metric("agents").await, 1);
}

#[tokio::test]
async fn silent_connections_to_the_admin_and_webhook_ports_hold_few_files_and_keep_no_one_out() {
    let hub = lone_hub().await;
    let _silent = tokio::join!(crowd(&hub.admin, 1500, b""), crowd(&hub.webhooks, 1500, b""));
    assert_eq!(hub.admin("/healthz").await.as_deref(), Some("ok\n"));
    let hook = fairlead_e2e::http_client().post(format!("http://{}/hooks/default", hub.webhooks)).send().await;
    assert_eq!(hook.unwrap().status(), 401);
    assert!(open_files(&hub) < 1200);
}

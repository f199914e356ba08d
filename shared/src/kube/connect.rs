//! The HTTP client. The library's own leaves Nagle's algorithm on, which holds up about every other write by 40 ms.

use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::ConfigExt;
use tower::{BoxError, ServiceBuilder};

/// As many as either server has requests at once, so that a burst does not pay for handshakes throughout.
const IDLE_CONNECTIONS: usize = 48;

pub fn client(mut config: kube::Config) -> Result<kube::Client, kube::Error> {
    if config.proxy_url.is_some() {
        // It would retry a 503 for minutes, and hide its cause behind our deadline.
        config.default_retry = false;
        return config.try_into();
    }
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(config.connect_timeout);
    let mut http = Client::builder(TokioExecutor::new());
    let http = http.pool_timer(TokioTimer::new()).pool_max_idle_per_host(IDLE_CONNECTIONS);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http.build(config.rustls_https_connector_with_connector(tcp)?));
    Ok(kube::Client::new(service, config.default_namespace))
}

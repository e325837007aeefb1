//! Ends TLS for production names, so that `https` and `wss` reach a plain local service.

use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::PrivatePkcs8KeyDer;
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, server::TlsStream};

/// The first byte of a TLS handshake.
pub(super) const HANDSHAKE: u8 = 0x16;

/// How TLS names HTTP/2.
pub(super) const HTTP2: &[u8] = b"h2";

pub(super) async fn accept(device: TcpStream, host: &str) -> Result<TlsStream<TcpStream>> {
    // Each host keeps its key: a browser that sees a certificate change drops its connections.
    static ACCEPTORS: std::sync::Mutex<Vec<(String, TlsAcceptor)>> = std::sync::Mutex::new(Vec::new());
    let acceptor = {
        let mut acceptors = ACCEPTORS.lock().expect("no holder panics");
        if !acceptors.iter().any(|(known, _)| known == host) {
            acceptors.push((host.into(), self_signed(host)?));
        }
        acceptors.iter().find(|(known, _)| known == host).expect("added above").1.clone()
    };
    Ok(acceptor.accept(device).await?)
}

fn self_signed(host: &str) -> Result<TlsAcceptor> {
    let made = rcgen::generate_simple_self_signed([host.to_owned()])?;
    let key = PrivatePkcs8KeyDer::from(made.signing_key.serialize_der());
    #[allow(
        deprecated,
        reason = "loopback needs no post-quantum keys, and the other provider is a minute of C to build"
    )]
    let mut config = ServerConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key.into())?;
    config.alpn_protocols = vec![HTTP2.into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

//! The server's side of a SOCKS5 `CONNECT` (RFC 1928), as Chromium sends it.

use std::io;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

#[derive(Clone, Copy)]
pub(super) enum Reply {
    Connected = 0,
    NotAllowed = 2,
    NetworkUnreachable = 3,
    Refused = 5,
}

/// Returns the host and port that the client asks for. Chromium sends even an address as a name.
pub(super) async fn read_request(client: &mut (impl AsyncRead + AsyncWrite + Unpin)) -> io::Result<(String, u16)> {
    expect(client, &[5]).await?;
    read_counted(client).await?;
    client.write_all(&[5, 0]).await?;
    expect(client, &[5, 1, 0, 3]).await?;
    let host = read_counted(client).await?;
    Ok((String::from_utf8_lossy(&host).into_owned(), client.read_u16().await?))
}

pub(super) async fn reply(client: &mut (impl AsyncWrite + Unpin), reply: Reply) -> io::Result<()> {
    client.write_all(&[5, reply as u8, 0, 1, 0, 0, 0, 0, 0, 0]).await
}

async fn expect(client: &mut (impl AsyncRead + Unpin), expected: &[u8]) -> io::Result<()> {
    let mut found = vec![0; expected.len()];
    client.read_exact(&mut found).await?;
    if found == expected { Ok(()) } else { Err(io::Error::other("not a SOCKS5 request for a host name")) }
}

async fn read_counted(client: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    fn parse(bytes: &[u8]) -> Option<(String, u16)> {
        read_request(&mut tokio::io::join(bytes, tokio::io::sink()))
            .now_or_never()
            .expect("memory is always ready")
            .ok()
    }

    proptest::proptest! {
        #![proptest_config(crate::testing::seeded_cases(256))]
        #[test]
        fn reads_a_whole_request_and_refuses_any_part(host in "[a-z.]{0,255}", port: u16, cut in 1..10usize) {
            let request = [&[5, 1, 0, 5, 1, 0, 3, host.len() as u8], host.as_bytes(), &port.to_be_bytes()].concat();
            assert_eq!(parse(&request), Some((host, port)));
            assert_eq!(parse(&request[..request.len() - cut]), None);
        }
    }

    #[test]
    fn fuzz_a_request() {
        crate::testing::fuzz(b"\x05\x01\0\x05\x01\0\x03\x04host\0\x50", |bytes| _ = parse(bytes));
    }
}

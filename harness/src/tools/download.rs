//! Fetches and unpacks a pinned archive.

use std::collections::BTreeMap;
use std::env::consts::{ARCH, OS};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use sha2::{Digest, Sha256};
use ureq::tls::{RootCerts, TlsConfig};

use super::entry::cache_root;
use super::progress;
use crate::journal::{file_name, write_atomically};

#[derive(Deserialize)]
pub(super) struct Pin {
    pub version: String,
    host: String,
    path: String,
    program: String,
    platforms: BTreeMap<String, String>,
    sha256: BTreeMap<String, String>,
    pub libraries: Option<String>,
}

/// An archive that is not the pinned one. Unlike a host that is down, this has no fallback.
#[derive(Debug)]
pub(super) struct WrongHash(String);

impl std::fmt::Display for WrongHash {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongHash {}

impl Pin {
    /// Unpacks the archive for this platform into `folder`, and returns the program's path.
    pub fn fetch(&self, folder: &Path) -> Result<PathBuf> {
        let platform = self.platforms.get(&format!("{OS}-{ARCH}"));
        let platform = platform.with_context(|| format!("there is no download for {OS} on {ARCH}"))?;
        let expand = |text: &str| text.replace("{version}", &self.version).replace("{platform}", platform);
        let host =
            std::env::var("CROSSWIRE_MIRROR").ok().filter(|mirror| !mirror.is_empty()).unwrap_or(self.host.clone());
        let path = expand(&self.path);
        let url = format!("{}/{path}", host.trim_end_matches('/'));

        let mut archive = tempfile::tempfile_in(folder)?;
        let hash = download(&url, &mut archive).with_context(|| format!("can't download {url}"))?;
        let record = cache_root()?.join(format!("{}.sha256", file_name(&path)));
        let recorded = std::fs::read_to_string(&record).ok();
        check_hash(&url, &hash, self.sha256.get(platform).map(String::as_str), recorded.as_deref(), &record)?;

        archive.rewind()?;
        let unpacked: Result<()> = match path.ends_with(".zip") {
            true => zip::ZipArchive::new(archive).and_then(|mut zip| zip.extract(folder)).map_err(Into::into),
            false => tar::Archive::new(flate2::read::GzDecoder::new(archive)).unpack(folder).map_err(Into::into),
        };
        unpacked.with_context(|| format!("can't unpack {url}"))?;
        // Only now, so that a captive portal's page never becomes the hash to match.
        write_atomically(&record, hash.as_bytes())?;
        Ok(folder.join(expand(&self.program)))
    }
}

fn check_hash(url: &str, hash: &str, pinned: Option<&str>, recorded: Option<&str>, record: &Path) -> Result<()> {
    let (expected, source) = match (pinned, recorded) {
        (Some(pinned), _) => (pinned, "the pin".to_owned()),
        (None, Some(recorded)) => (recorded.trim(), record.display().to_string()),
        (None, None) => return Ok(()),
    };
    if expected.eq_ignore_ascii_case(hash) {
        return Ok(());
    }
    let message = format!(
        "{url} has SHA-256 {hash}, but {source} says {expected}. Nothing was installed; check the mirror or proxy in between"
    );
    Err(WrongHash(message).into())
}

/// Returns the SHA-256 of what it wrote.
fn download(url: &str, into: &mut impl Write) -> Result<String> {
    progress::say(&format!("downloading {url}"));
    let config = ureq::Agent::config_builder()
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(Duration::from_secs(10)))
        .timeout_resolve(Some(Duration::from_secs(10)))
        .timeout_recv_response(Some(Duration::from_secs(60)))
        .timeout_recv_body(Some(Duration::from_secs(30 * 60)));
    let mut body = config.build().new_agent().get(url).call()?.into_body().into_reader();
    let (mut hasher, mut buffer, mut total) = (Sha256::new(), vec![0; 1 << 16], 0);
    loop {
        let count = body.read(&mut buffer)?;
        if count == 0 {
            return Ok(hex::encode(hasher.finalize()));
        }
        hasher.update(&buffer[..count]);
        into.write_all(&buffer[..count])?;
        if (total + count) >> 24 > total >> 24 {
            progress::say(&format!("  {} MiB", (total + count) >> 20));
        }
        total += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pin_outranks_the_recorded_hash() {
        let check = |pinned, recorded| check_hash("url", "aa", pinned, recorded, Path::new("record"));
        assert!(check(Some("AA"), Some("bb")).is_ok());
        assert!(check(Some("bb"), Some("aa")).unwrap_err().is::<WrongHash>());
        assert!(check(None, Some("bb")).unwrap_err().is::<WrongHash>());
        assert!(check(None, None).is_ok());
    }
}

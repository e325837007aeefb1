//! Files and values as people write them.

use std::io::Read;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use serde::{Deserialize, Deserializer};

/// For a config, and for a file of hooks.
pub(crate) const SIZE_LIMIT: u64 = 1 << 20;

/// The longest wait or window. An hour of it takes the shared clock some seconds.
const DURATION_LIMIT: Duration = Duration::from_secs(24 * 60 * 60);

/// Reads a UTF-8 file of at most `limit` bytes, without its byte order mark.
pub(crate) fn read_text(file: &Path, limit: u64) -> Result<String> {
    let (name, mut bytes) = (file.display(), Vec::new());
    let read = std::fs::File::open(file).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    read.with_context(|| format!("can't read {name}"))?;
    ensure!(bytes.len() as u64 <= limit, "{name} is larger than the limit of {} MiB", limit >> 20);
    let text = String::from_utf8(bytes).map_err(|error| {
        let line =
            1 + error.as_bytes()[..error.utf8_error().valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
        anyhow!("{name}, line {line}: this is not UTF-8; save the file as UTF-8")
    })?;
    Ok(text.strip_prefix('\u{feff}').unwrap_or(&text).to_owned())
}

/// Reads `130s`, `130 s`, `2m`, `1min 30s` and the like.
pub(crate) fn parse_duration(text: &str) -> Result<Duration> {
    // In lower case, since `2M` would be two months.
    let duration = humantime::parse_duration(text.trim().to_lowercase().as_str());
    let duration =
        duration.map_err(|error| anyhow!("{text:?} is not a duration ({error}); write it like \"130s\" or \"2m\""))?;
    ensure!(duration <= DURATION_LIMIT, "{text:?} is longer than the limit of 24 hours");
    Ok(duration)
}

pub(super) fn duration<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Duration, D::Error> {
    let value = toml::Value::deserialize(deserializer)?;
    let text = value.as_str().ok_or_else(|| anyhow!("a duration needs quotes and a unit, like \"130s\""));
    text.and_then(parse_duration).map_err(serde::de::Error::custom)
}

/// For serde's "unknown field `x`, expected one of `a`, `b`": the nearest of the expected names.
pub(crate) fn suggestion(message: &str) -> Option<String> {
    let mut quoted = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let given = quoted.next()?.to_lowercase();
    let scored = quoted.map(|known| (strsim::jaro_winkler(&given, known), known));
    let (_, nearest) = scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0))?;
    Some(format!("did you mean `{nearest}`?"))
}

//! Where a connection leads.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};

use crate::config::is_loopback;
use crate::net::host::Host;

/// One port of a service.
#[derive(Clone, Default)]
pub(crate) struct Route {
    pub service: String,
    pub port: u16,
    /// The service's copies, of which each new connection goes to one.
    pub destinations: Vec<Destination>,
    /// A link stays with one of them for as long as that is up.
    pub sticky: bool,
    /// Production names, in lower case, that lead here on any port.
    pub hosts: Vec<String>,
    /// No fault touches it.
    pub spared: bool,
    /// It is not on the shared clock.
    pub real_time: bool,
    /// It speaks TLS itself, so the link must not.
    pub tls: bool,
}

/// A running copy of a service. Clones share whether it is up.
#[derive(Clone, Default)]
pub(crate) struct Destination {
    pub name: String,
    pub host: Host,
    pub is_stopped: Arc<AtomicBool>,
}

/// One direction of a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// From the device to the service.
    Up,
    /// From the service to the device.
    Down,
}

/// Finds the service that a page means by `host` and `port`.
pub(super) fn resolve<'a>(routes: &'a [Arc<Route>], host: &str, port: u16) -> Option<&'a Arc<Route>> {
    let host = host.trim_end_matches('.').to_ascii_lowercase();
    let named: Vec<_> = routes.iter().filter(|route| route.hosts.contains(&host)).collect();
    let by_name = named.iter().find(|route| route.port == port).or(named.first()).copied();
    by_name.or_else(|| routes.iter().find(|route| route.port == port && is_loopback(&host)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_mapped_names_lead_anywhere() {
        let route = |service: &str, port, hosts: &[&str]| {
            Arc::new(Route {
                service: service.into(),
                port,
                hosts: hosts.iter().map(|host| host.to_string()).collect(),
                ..Route::default()
            })
        };
        let routes =
            [route("sync", 1234, &["example.com"]), route("api", 81, &["example.com"]), route("site", 8080, &[])];
        let service = |host, port| resolve(&routes, host, port).map(|route| route.service.as_str());
        assert_eq!(service("Example.com.", 443), Some("sync"));
        assert_eq!(service("example.com", 81), Some("api"));
        assert_eq!(service("::1", 8080), Some("site"));
        assert_eq!(service("localhost", 22), None);
        assert_eq!(service("example.org", 8080), None);
    }
}

//! Whom steps can be aimed at. Pure.

use super::step_rule::Aim;
use crate::config::Config;

/// Whom steps can be aimed at.
#[derive(Clone, Debug, Default)]
pub struct Cast {
    /// The devices.
    pub devices: Vec<String>,
    /// The services that may go down or be restarted.
    pub services: Vec<String>,
}

/// A [`Cast`], with what is known of its services.
#[derive(Clone, Debug, Default)]
pub struct Targets {
    pub(super) cast: Cast,
    /// The copies that faults may touch, in the order of their start.
    pub(super) replicas: Vec<ReplicaFacts>,
    /// The tabs that devices may open besides their first.
    pub(super) further_tabs: Vec<String>,
    pub(super) has_a_call: bool,
}

/// A device's first tab has the device's name.
pub(super) fn tab_name(device: &str, tab: u8) -> String {
    if tab == 1 { device.into() } else { format!("{device} tab {tab}") }
}

/// The reverse of [`tab_name`].
pub(super) fn split_tab(name: &str) -> (&str, u8) {
    let parts = name.rsplit_once(" tab ").and_then(|(device, tab)| Some((device, tab.parse().ok()?)));
    parts.filter(|(device, tab)| tab_name(device, *tab) == name).unwrap_or((name, 1))
}

#[derive(Clone, Debug)]
pub(super) struct ReplicaFacts {
    pub name: String,
    pub service: String,
    pub is_durable: bool,
    pub is_a_program: bool,
    pub listens: bool,
    /// Whether a device has been seen to connect to it.
    pub serves_devices: bool,
    /// The services that it has been seen to connect to.
    pub uses: Vec<String>,
}

impl From<Cast> for Targets {
    fn from(cast: Cast) -> Self {
        let facts = |name: &String| ReplicaFacts {
            name: name.clone(),
            service: name.clone(),
            is_durable: false,
            is_a_program: true,
            listens: false,
            serves_devices: true,
            uses: Vec::new(),
        };
        Self { replicas: cast.services.iter().map(facts).collect(), cast, further_tabs: Vec::new(), has_a_call: false }
    }
}

impl Targets {
    pub(super) fn of(config: &Config) -> anyhow::Result<Self> {
        let breakable = || config.services.iter().filter(|service| service.faults && service.folder.is_none());
        let listening = breakable().filter(|service| service.declared_ports().next().is_some());
        let cast = Cast {
            devices: config.app()?.devices.clone(),
            services: listening.map(|service| service.name.clone()).collect(),
        };
        let replicas = breakable().flat_map(|service| {
            let (is_durable, is_a_program, listens) =
                (service.durable, service.is_a_program(), cast.services.contains(&service.name));
            let facts = move |name| ReplicaFacts {
                name,
                service: service.name.clone(),
                is_durable,
                is_a_program,
                listens,
                serves_devices: true,
                uses: Vec::new(),
            };
            service.replica_names().into_iter().map(facts)
        });
        let tabs = config.app()?.tabs;
        let further_tabs = cast.devices.iter().flat_map(|device| (2..=tabs).map(|tab| tab_name(device, tab))).collect();
        Ok(Self { replicas: replicas.collect(), cast, further_tabs, has_a_call: config.app()?.call })
    }

    pub(super) fn replica(&self, name: &str) -> Option<&ReplicaFacts> {
        self.replicas.iter().find(|replica| replica.name == name)
    }

    /// Every target of this kind. A target has a name for each of its step's target fields.
    pub(super) fn all(&self, aim: Aim) -> Vec<Vec<String>> {
        let each = |names: &[String]| names.iter().map(|name| vec![name.clone()]).collect();
        let programs = self.replicas.iter().filter(|replica| replica.is_a_program);
        let links = |from: &ReplicaFacts| {
            let others = self.replicas.iter().filter(|to| to.listens && to.service != from.service);
            Vec::from_iter(others.map(|to| vec![from.name.clone(), to.name.clone()]))
        };
        match aim {
            Aim::Nobody => vec![Vec::new()],
            Aim::Device => each(&self.cast.devices),
            Aim::Tab => each(&[&self.cast.devices[..], &self.further_tabs].concat()),
            Aim::FurtherTab => each(&self.further_tabs),
            Aim::DeviceAndService => {
                let with = |device: &String| {
                    Vec::from_iter(self.cast.services.iter().map(|service| vec![device.clone(), service.clone()]))
                };
                self.cast.devices.iter().flat_map(with).collect()
            }
            Aim::Service => each(&self.cast.services),
            Aim::Replica => programs.map(|replica| vec![replica.name.clone()]).collect(),
            Aim::Link => programs.flat_map(links).collect(),
        }
    }

    /// The copies of other services that start before `replica`'s, and so are likely its backends.
    pub(super) fn before<'a>(&'a self, replica: &'a ReplicaFacts) -> impl Iterator<Item = &'a ReplicaFacts> {
        self.replicas.iter().take_while(|other| other.service != replica.service)
    }
}

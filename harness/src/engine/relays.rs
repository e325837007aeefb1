//! Passes media between the connections of one native engine, as the `relay` command says.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::protocol::Pc;

/// What a connection is handed, with the number of the section.
pub(super) enum Relayed<Media> {
    Send(usize, Media),
    /// With the layer, if the section arrives as simulcast.
    AskForKeyFrame(usize, Option<String>),
}

pub(super) struct Relays<Media>(Mutex<Table<Media>>);

struct Table<Media> {
    inboxes: BTreeMap<Pc, UnboundedSender<Relayed<Media>>>,
    /// By the connection on which media arrives: the one that sends it on, and the layers.
    routes: BTreeMap<Pc, (Pc, Vec<String>)>,
}

impl<Media> Relays<Media> {
    pub const fn new() -> Self {
        Self(Mutex::new(Table { inboxes: BTreeMap::new(), routes: BTreeMap::new() }))
    }

    fn table(&self) -> MutexGuard<'_, Table<Media>> {
        self.0.lock().expect("no holder panics")
    }

    pub fn inbox(&self, pc: Pc) -> UnboundedReceiver<Relayed<Media>> {
        let ((sender, inbox), Table { inboxes, routes }) = (mpsc::unbounded_channel(), &mut *self.table());
        inboxes.retain(|_, sender| !sender.is_closed());
        routes.retain(|_, (to, _)| inboxes.contains_key(to));
        inboxes.insert(pc, sender);
        inbox
    }

    pub fn connect(&self, from: Pc, to: Pc, layers: Vec<String>) {
        self.table().routes.insert(from, (to, layers));
    }

    pub fn hand_to(&self, pc: Pc, relayed: Relayed<Media>) {
        self.table().inboxes.get(&pc).map(|inbox| inbox.send(relayed));
    }

    pub fn has_arrived(&self, on: Pc, section: usize, layer: Option<&str>, media: Media) {
        let Table { inboxes, routes } = &*self.table();
        let route = routes
            .get(&on)
            .filter(|(_, layers)| layer.is_none_or(|layer| layers.get(section).is_some_and(|wanted| wanted == layer)));
        route.and_then(|(to, _)| inboxes.get(to)).map(|inbox| inbox.send(Relayed::Send(section, media)));
    }

    pub fn key_frame_is_wanted(&self, on: Pc, section: usize) {
        let Table { inboxes, routes } = &*self.table();
        for (from, (_, layers)) in routes.iter().filter(|(_, (to, _))| *to == on) {
            inboxes.get(from).map(|inbox| inbox.send(Relayed::AskForKeyFrame(section, layers.get(section).cloned())));
        }
    }
}

//! Chaos over a Signal Fish room: after the calm, every member is back and reaches every other.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crosswire::chaos::{Cast, Plan, Scenario, Sockets, Step, Subject};
use crosswire::config::Action;
use crosswire::lab::{Lab, Signal};
use crosswire::session::Client::{self, Browser, Native};
use crosswire::session::{Event, Room, Topology};
use crosswire::{Result, Verdict, cell};
use rstest::rstest;
use serde_json::{Value, json};

#[rstest]
fn members_find_their_way_back(#[values(1, 2, 3)] seed: u64) {
    cell(async |lab| chaos(lab, seed, &[Native, Browser, Native], &["--reconnect"]).await);
}

#[test]
fn a_member_that_does_not_reconnect_fails() {
    cell(async |lab| Verdict::Fail.expect(chaos(lab, 1, &[Native, Native, Native], &[]).await, "websocket closed"));
}

async fn chaos(lab: &Lab, seed: u64, clients: &[Client], flags: &[&str]) -> Result<()> {
    lab.require_namespaces("taking a member offline")?;
    let plan = Plan::new(seed, Scenario::Random(40));
    lab.fast_forward(plan.start)?;
    let mut room = Room::open(lab, Topology::Mesh, clients.len())?;
    for client in clients {
        room.add_linked(client, &[flags, &["--max-runtime-secs", "86400"]].concat()).await?;
    }
    room.seat(0..clients.len()).await?;
    room.until_success().await?;

    use Action::*;
    let weights = [(Act, 5), (Wait, 12), (Freeze, 8), (Cut, 3), (Pagehide, 0), (Close, 0), (Crash, 0), (Reload, 0)];
    let mut players =
        Players { lab: lab.clone(), room, scores: vec![0; clients.len()], frozen: BTreeSet::new(), round: 0 };
    plan.run_on(lab, &mut players, Duration::from_secs(90), &weights.into()).await
}

/// Each member has a score, which an act raises. Its state is the scores that reach it by the
/// transport of its plan, which only members of the room get. That is WebRTC, unless all were gone
/// at once: the server then plans the relay for good.
struct Players {
    lab: Lab,
    room: Room,
    scores: Vec<u32>,
    frozen: BTreeSet<usize>,
    round: u32,
}

impl Players {
    fn index(&self, name: &str) -> usize {
        self.room.members().iter().position(|member| member.said.name == name).unwrap()
    }

    /// A browser's page is frozen, and a native process is stopped.
    async fn set_frozen(&mut self, index: usize, frozen: bool) -> Result<String> {
        let _ = if frozen { self.frozen.insert(index) } else { self.frozen.remove(&index) };
        let member = &self.room.members()[index];
        if *member.client() == Browser {
            let (order, before) = (if frozen { "freeze" } else { "resume" }, member.said.events.len());
            self.room.tell(index, order).await?;
            self.room
                .until(index, order, |said| {
                    said.events[before..].contains(&Event::PageLifecycle { state: order.into() })
                })
                .await?;
            return Ok(format!("the page saw {order}"));
        }
        self.room.process(index)?.signal(if frozen { Signal::SIGSTOP } else { Signal::SIGCONT });
        self.lab.clock().sleep(Duration::from_millis(50)).await;
        let facts = std::fs::read_to_string(format!("/proc/{}/stat", self.room.process(index)?.id()))?;
        // A process on the shared clock is traced, and then shows a small letter.
        let is_stopped = facts.contains(") T") || facts.contains(") t");
        if is_stopped != frozen {
            return Err(Verdict::Inconclusive.because("a signal had no effect"));
        }
        Ok(format!("the process is {}", if frozen { "stopped" } else { "running" }))
    }
}

impl Subject for Players {
    fn cast(&self) -> Cast {
        Cast {
            devices: self.room.members().iter().map(|member| member.said.name.clone()).collect(),
            services: Vec::new(),
        }
    }

    async fn apply(&mut self, step: &Step) -> Result<()> {
        let name = step.device().unwrap();
        let index = self.index(name);
        let link = self.room.members()[index].link()?.clone();
        let hit = |count| format!("{count} connection(s) hit");
        let effect = match step {
            Step::Act { .. } => {
                self.scores[index] += 1;
                format!("its score is {}", self.scores[index])
            }
            Step::Freeze { .. } | Step::Resume { .. } => {
                self.set_frozen(index, matches!(step, Step::Freeze { .. })).await?
            }
            Step::Cut { .. } => hit(link.cut().await),
            Step::HalfOpen { .. } => hit(link.half_open()),
            Step::OneWay { dropped, .. } => hit(link.one_way(*dropped)),
            Step::Offline { sockets, .. } => {
                self.room.set_offline(index, true).await?;
                format!(
                    "unplugged; {}",
                    hit(if *sockets == Sockets::Cut { link.cut().await } else { link.half_open() })
                )
            }
            Step::Online { .. } => self.room.set_offline(index, false).await.map(|()| "plugged in".into())?,
            _ => "none: hiding only leads up to a freeze".into(),
        };
        self.lab.effect(name, effect);
        self.room.listen(Duration::from_millis(10), |_| false).await.map(drop)
    }

    async fn state(&mut self, name: &str) -> Result<Option<Value>> {
        let (listener, names) = (self.index(name), self.cast().devices);
        self.round += 1;
        let (round, before) = (self.round, self.room.members()[listener].said.events.len());
        for index in (0..names.len()).filter(|index| *index != listener && !self.frozen.contains(index)) {
            self.room.tell(index, &format!("probe {}", json!([round, names[index], self.scores[index]]))).await?;
        }
        let heard = |members: &[crosswire::session::Member]| -> BTreeMap<String, u32> {
            let probes = members[listener].said.events[before..].iter().filter_map(|event| match event {
                Event::ChannelMessage { text, .. } | Event::GameDataReceived { payload: Value::String(text), .. } => {
                    serde_json::from_str::<(u32, String, u32)>(text).ok()
                }
                _ => None,
            });
            probes.filter(|probe| probe.0 == round).map(|(_, name, score)| (name, score)).collect()
        };
        self.room.listen(Duration::from_secs(2), |members| heard(members).len() + 1 == names.len()).await?;
        let mut scores = heard(self.room.members());
        scores.insert(name.into(), self.scores[listener]);
        Ok(Some(json!(scores)))
    }
}

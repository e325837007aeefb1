//! Processes that keep a contract: orders on stdin, and one JSON event on each line of stdout.

use std::io::Write;
use std::process::ExitStatus;
use std::time::Duration;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::handle::Lab;
use super::spawn::Spawn;
use crate::clock::Timers;
use crate::journal::{excerpt, fail, require};
use crate::sandbox::{LINE_LIMIT, Process};

/// Far more than any cell's member says, and few enough to hold.
const EVENT_LIMIT: usize = 200_000;
const BYTE_LIMIT: usize = 256 << 20;
/// How long a member may leave its stdin full.
const UNREAD_LIMIT: Duration = Duration::from_secs(40);

/// What a member did.
enum Output {
    Line(String),
    Exit(ExitStatus),
}

/// A member's number, and what it did.
type Report = (usize, Output);

struct GroupMember<E> {
    process: Process,
    events: Vec<E>,
    bytes: usize,
    exit: Option<ExitStatus>,
    may_exit: bool,
    retired: bool,
}

/// The members of a cell, numbered in the order in which they were added, and all that they have said.
pub(crate) struct ProcessGroup<E> {
    lab: Lab,
    /// The page that describes the contract.
    manual: &'static str,
    members: Vec<GroupMember<E>>,
    news: (mpsc::Sender<Report>, mpsc::Receiver<Report>),
}

impl<E: DeserializeOwned + Serialize> ProcessGroup<E> {
    pub fn new(lab: &Lab, manual: &'static str) -> Self {
        Self { lab: lab.clone(), manual, members: Vec::new(), news: mpsc::channel(256) }
    }

    pub fn add(&mut self, spawn: Spawn) -> Result<usize> {
        let (index, mut process) = (self.members.len(), spawn.timers(Timers::Coarse).talking().start()?);
        let (mut lines, exited, news) = (process.lines(), process.exited(), self.news.0.clone());
        tokio::spawn(async move {
            let relay = async {
                while let Some(line) = lines.recv().await {
                    let _ = news.send((index, Output::Line(line))).await;
                }
            };
            let ((), status) = tokio::join!(relay, exited);
            let _ = news.send((index, Output::Exit(status))).await;
        });
        self.members.push(GroupMember {
            process,
            events: Vec::new(),
            bytes: 0,
            exit: None,
            may_exit: false,
            retired: false,
        });
        Ok(index)
    }

    pub fn len(&self) -> usize {
        self.members.len()
    }

    pub fn process(&self, member: usize) -> &Process {
        &self.members[member].process
    }

    pub fn name(&self, member: usize) -> &str {
        self.process(member).name()
    }

    pub fn events(&self, member: usize) -> &[E] {
        &self.members[member].events
    }

    /// If it has died, or is killed here for not reading, the next wait says so.
    pub async fn tell(&mut self, member: usize, order: &str) {
        let process = &mut self.members[member].process;
        if let Ok(None) = self.lab.within(UNREAD_LIMIT, process.tell(order)).await {
            process.kill_because(format!("it did not read its stdin for {} s", UNREAD_LIMIT.as_secs()));
        }
    }

    /// From now on its exit is no surprise.
    pub fn let_exit(&mut self, member: usize) {
        self.members[member].may_exit = true;
    }

    /// Closes its stdin, and lets it exit.
    pub fn dismiss(&mut self, member: usize) {
        self.let_exit(member);
        self.members[member].process.close_stdin();
    }

    /// Ends it, and ignores what it still says.
    pub fn retire(&mut self, member: usize) {
        self.members[member].retired = true;
        self.process(member).silence();
        self.dismiss(member);
        self.process(member).terminate();
        self.take_events(member);
    }

    /// Its events since the last call, for a member that talks too much to keep it all.
    pub fn take_events(&mut self, member: usize) -> Vec<E> {
        self.members[member].bytes = 0;
        std::mem::take(&mut self.members[member].events)
    }

    pub fn exit(&self, member: usize) -> Option<ExitStatus> {
        self.members[member].exit
    }

    /// Whether any of `members` has said something that has not been taken, or has ended.
    pub fn has_news_of(&self, members: &[usize]) -> bool {
        members.iter().any(|member| !self.events(*member).is_empty() || self.exit(*member).is_some())
    }

    pub fn unbidden_exit(&self, member: usize) -> Option<ExitStatus> {
        self.exit(member).filter(|_| !self.members[member].may_exit)
    }

    /// Takes in what members say for at most `limit`. Returns whether `done` became true.
    pub async fn listen(&mut self, limit: Duration, mut done: impl FnMut(&Self) -> bool) -> Result<bool> {
        let lab = self.lab.clone();
        let take_in = async {
            while !done(self) {
                let mut batch = Vec::new();
                self.news.1.recv_many(&mut batch, 256).await;
                // All of it, as the other members may be needed again after one has failed.
                let outcomes: Vec<_> = batch.into_iter().map(|(index, news)| self.hear(index, news)).collect();
                outcomes.into_iter().collect::<Result<()>>()?;
            }
            anyhow::Ok(())
        };
        Ok(lab.within(limit, take_in).await?.transpose()?.is_some())
    }

    fn hear(&mut self, index: usize, news: Output) -> Result<()> {
        let member = &mut self.members[index];
        let (name, manual) = (member.process.name(), self.manual);
        let line = match news {
            Output::Line(_) if member.retired => return Ok(()),
            Output::Line(line) => line,
            Output::Exit(status) => {
                member.exit = Some(status);
                return Ok(());
            }
        };
        member.bytes += line.len();
        require!(line.len() <= LINE_LIMIT, "{name} printed a line of over {} MiB", LINE_LIMIT >> 20);
        require!(
            member.events.len() < EVENT_LIMIT && member.bytes < BYTE_LIMIT,
            "{name} printed over {EVENT_LIMIT} events or {} MiB",
            BYTE_LIMIT >> 20
        );
        match serde_json::from_str(&line) {
            Ok(event) => member.events.push(event),
            Err(error) => {
                let cause = match line.trim_start().chars().next() {
                    Some('{') if error.to_string().contains("enum Payload") => "A message needs `text` or `base64`",
                    Some('{') if error.is_data() => "Check its fields",
                    Some('{') => "Print each event as JSON, whole and on one line",
                    _ => "Logs belong on stderr",
                };
                fail!(
                    "{name} printed a line which is not an event ({error}). {cause}: see {manual}\n    {}",
                    excerpt(&line, 200)
                )
            }
        }
        Ok(())
    }

    /// A member's last events, for a message.
    pub fn recent(&self, member: usize) -> String {
        recent(self.name(member), self.events(member))
    }

    /// How a member ended, with the last that it said on both streams.
    pub fn describe_exit(&self, member: usize) -> String {
        let status = self.exit(member).map(|status| status.to_string()).unwrap_or_default();
        format!(
            "{} ended with {status}; {}{}",
            self.name(member),
            self.recent(member),
            self.process(member).last_words()
        )
    }
}

/// The members' half of a contract: prints one event.
pub(crate) fn emit(event: &impl Serialize) -> std::io::Result<()> {
    std::io::stdout().write_all((serde_json::to_string(event)? + "\n").as_bytes())
}

pub(crate) fn recent(name: &str, events: &[impl Serialize]) -> String {
    let last = events[events.len().saturating_sub(4)..]
        .iter()
        .map(|event| excerpt(&serde_json::to_string(event).unwrap_or_default(), 1000));
    if events.is_empty() {
        format!("{name} printed no event")
    } else {
        format!("{name} last printed {}", last.collect::<Vec<_>>().join(" "))
    }
}

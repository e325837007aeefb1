//! A room of client processes around a real server, and the waits that scenarios are made of.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::future::try_join_all;

use super::contract::Event;
use super::server::{STAR_GAME, Server};
use super::transcript::Transcript;
use crate::journal::{Blame, Verdict, fail};
use crate::lab::{Lab, Link, Process, ProcessGroup, own_command};
use crate::net::Host;
use crate::net::{Destination, Route};
use crate::tools::Tool;

/// The longest wait for any one event. Each is normally over in well under a second.
pub(super) const PATIENCE: Duration = Duration::from_secs(40);

/// Who sits in a seat.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Client {
    /// The reference client on the `webrtc` crate.
    Native,
    /// The reference client on Chromium.
    Browser,
    /// Any program, with its first arguments, that keeps the peer contract.
    Program(Vec<OsString>),
}

/// How the server pairs a room's members.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topology {
    /// Everyone with everyone.
    Mesh,
    /// Everyone with the host.
    Star,
}

/// A member of a [`Room`].
pub struct Member {
    /// What it has said so far.
    pub said: Transcript,
    client: Client,
    host: Host,
    link: Option<Link>,
    /// Until it starts.
    command: Option<Command>,
    /// In the group, once it has started.
    number: Option<usize>,
    may_exit: bool,
}

/// A server and its members. Members are numbered, and named `A`, `B`, …, in the order of [`Room::add`].
pub struct Room {
    lab: Lab,
    server: Server,
    topology: Topology,
    size: usize,
    members: Vec<Member>,
    spare_hosts: Vec<Host>,
    group: ProcessGroup<Event>,
}

impl Room {
    /// Starts the server for a room of `size` seats.
    pub fn open(lab: &Lab, topology: Topology, size: usize) -> Result<Self> {
        Ok(Self {
            lab: lab.clone(),
            server: Server::spawn(lab)?,
            topology,
            size,
            members: Vec::new(),
            spare_hosts: Vec::new(),
            group: ProcessGroup::new(lab, "docs/peer-contract.md"),
        })
    }

    /// Prepares a member on a host of its own, with these contract flags besides the room's.
    pub async fn add(&mut self, client: &Client, flags: &[&str]) -> Result<usize> {
        let (host, server) = (self.next_host().await?, SocketAddr::new(self.lab.network().address(), self.server.port));
        self.add_at(client, flags, host, server, None).await
    }

    /// Those of all empty seats are made at once, which is quicker.
    async fn next_host(&mut self) -> Result<Host> {
        if self.spare_hosts.is_empty() {
            let seats = self.size.saturating_sub(self.members.len()).max(1);
            self.spare_hosts = try_join_all((0..seats).map(|_| self.lab.network().add_host())).await?;
        }
        Ok(self.spare_hosts.remove(0))
    }

    /// Like [`Room::add`], with a [`Link`] between the member and the server.
    pub async fn add_linked(&mut self, client: &Client, flags: &[&str]) -> Result<usize> {
        let route = Route {
            service: "server".into(),
            port: self.server.port,
            destinations: vec![Destination::default()],
            ..Route::default()
        };
        let link = Link::new(self.lab.network(), &name_of(self.members.len()), 0, &[], Default::default());
        // On the member's own host, so that a reset reaches it even when it is offline.
        let host = self.next_host().await?;
        let listener = host.listen(SocketAddr::new(host.address(), 0))?;
        let address = listener.local_addr()?;
        link.forward(listener, &route);
        self.add_at(client, flags, host, address, Some(link)).await
    }

    pub(super) async fn add_at(
        &mut self,
        client: &Client,
        flags: &[&str],
        host: Host,
        server: SocketAddr,
        link: Option<Link>,
    ) -> Result<usize> {
        let (index, name) = (self.members.len(), name_of(self.members.len()));
        let mut command = match client {
            Client::Program(words) => self.lab.program(words)?,
            _ => own_command()?,
        };
        match client {
            Client::Native => command.args(["peer", "native", "--remote-control"]),
            Client::Browser => {
                self.lab.tool(Tool::Chromium).map(|_| command.args(["peer", "browser", "--remote-control"]))?
            }
            Client::Program(_) => command.arg("--success-release-file").arg(self.lab.folder("room")?.join("release")),
        };
        let version = if flags.windows(2).any(|pair| pair == ["--protocol-version", "2"]) { 2 } else { 3 };
        let game = if self.topology == Topology::Star { STAR_GAME } else { "mesh" };
        command.args([
            "--server-url",
            &format!("ws://{server}/v{version}/ws"),
            "--game-name",
            game,
            "--player-name",
            &name,
        ]);
        // The server keeps the rooms of different apps apart.
        command.args(["--app-id", "crosswire", "--peers", &self.size.to_string()]).args(flags);
        for (flag, seconds) in [("--run-for-secs", "90"), ("--max-runtime-secs", "120")] {
            if !flags.contains(&flag) {
                command.args([flag, seconds]);
            }
        }

        let said = Transcript::new(name, flags);
        let may_exit = flags.contains(&"--leave-on-game-start");
        self.members.push(Member {
            said,
            client: client.clone(),
            host,
            link,
            command: Some(command),
            number: None,
            may_exit,
        });
        // A reference client warms up now, and is told the room's code later.
        if !matches!(client, Client::Program(_)) {
            self.spawn(index, "-")?;
        }
        Ok(index)
    }

    fn spawn(&mut self, index: usize, code: &str) -> Result<()> {
        let member = &mut self.members[index];
        let mut command = member.command.take().context("the member has already started")?;
        command.args(if index == 0 { vec!["--create-room"] } else { vec!["--join-code", code] });
        member.number = Some(self.group.add(self.lab.process(&member.said.name, command).on(&member.host))?);
        Ok(())
    }

    fn number(&self, member: usize) -> Result<usize> {
        self.members[member].number.context("the member has not started")
    }

    /// The client's own process. A browser that it starts is in another group.
    pub fn process(&self, member: usize) -> Result<&Process> {
        Ok(self.group.process(self.number(member)?))
    }

    /// Has these members connect. Member 0 creates the room, so it must be the first of all.
    pub async fn seat(&mut self, members: impl IntoIterator<Item = usize>) -> Result<()> {
        self.server.ready(&self.lab).await?;
        for index in members {
            let mut code = String::new();
            if index > 0 {
                self.until(0, "room_created", |said| said.room_code().is_some()).await?;
                code = self.members[0].said.room_code().unwrap_or_default().to_owned();
            }
            match self.members[index].client {
                Client::Program(_) => self.spawn(index, &code)?,
                _ => self.tell(index, format!("connect {code}").trim_end()).await?,
            }
        }
        Ok(())
    }

    /// Gives an order to a reference client.
    pub async fn tell(&mut self, member: usize, order: &str) -> Result<()> {
        self.group.tell(self.number(member)?, order).await;
        Ok(())
    }

    /// The members, in order.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    pub(super) fn transcripts(&self) -> Vec<Transcript> {
        self.members.iter().map(|member| member.said.clone()).collect()
    }

    /// From now on it is no failure if `member` exits.
    pub(super) fn let_exit(&mut self, member: usize) {
        self.members[member].may_exit = true;
    }

    /// Waits until `member` has said something that satisfies `condition`.
    pub async fn until(&mut self, member: usize, what: &str, condition: impl Fn(&Transcript) -> bool) -> Result<()> {
        let waiting = format!("waiting for {what} from {}", name_of(member));
        let outcome = self
            .listen(PATIENCE, |members| condition(&members[member].said) || members[member].said.exit.is_some())
            .await;
        let said = &self.members[member].said;
        match outcome.with_context(|| format!("while {waiting}"))? {
            _ if condition(said) => Ok(()),
            true => fail!("{} ended while the cell was {waiting}; {}", said.name, said.recent()),
            false => fail!("{} s of {waiting}; instead {}", PATIENCE.as_secs(), said.recent()),
        }
    }

    /// Takes in what members say for at most `limit`. Returns whether `done` became true.
    pub async fn listen(&mut self, limit: Duration, done: impl Fn(&[Member]) -> bool) -> Result<bool> {
        let members = &mut self.members;
        let is_lost = |member: &Member| member.said.exit.is_some() && !member.may_exit;
        let catch_up = |group: &ProcessGroup<Event>| {
            for (number, said) in members.iter_mut().filter_map(|member| Some((member.number?, &mut member.said))) {
                said.events.extend_from_slice(&group.events(number)[said.events.len()..]);
                said.exit = group.exit(number);
            }
            members.iter().any(is_lost) || done(members)
        };
        let is_done = self.group.listen(limit, catch_up).await?;
        let Some(index) = self.members.iter().position(is_lost) else { return Ok(is_done) };
        let (member, exit) = (&self.members[index], self.describe_exit(index));
        // Our own client's local failure, such as a browser that won't start, proves nothing.
        let is_ours = !matches!(member.client, Client::Program(_))
            && !matches!(member.said.exit.and_then(|status| status.code()), Some(0..=3));
        Err(if is_ours { Verdict::Error } else { Verdict::Fail }
            .because(exit)
            .blame(&[(&member.said.name, "no-crash")]))
    }

    pub(super) fn describe_exit(&self, member: usize) -> String {
        self.members[member].number.map(|number| self.group.describe_exit(number)).unwrap_or_default()
    }

    /// Waits until every member that is still there has met its success criteria.
    pub async fn until_success(&mut self) -> Result<()> {
        for index in 0..self.members.len() {
            if !self.members[index].may_exit {
                self.until(index, "success_criteria_met", |said| said.has(|event| *event == Event::SuccessCriteriaMet))
                    .await?;
            }
        }
        Ok(())
    }

    /// Waits for `member` to exit.
    pub(super) async fn until_exit(&mut self, member: usize) -> Result<()> {
        self.let_exit(member);
        self.until(member, "its exit", |said| said.exit.is_some()).await
    }

    /// Lets the remaining members go, and checks that each exits as the contract says.
    pub async fn close(mut self) -> Result<()> {
        let remaining: Vec<_> = (0..self.members.len()).filter(|index| !self.members[*index].may_exit).collect();
        std::fs::write(self.lab.folder("room")?.join("release"), "")?;
        for &index in &remaining {
            self.let_exit(index);
            if !matches!(self.members[index].client, Client::Program(_)) {
                self.tell(index, "release").await?;
            }
        }
        for index in remaining {
            self.until_exit(index).await?;
            super::oracle::exit(&self.members[index].said, 0)?;
        }
        Ok(())
    }

    /// Takes `member` off the network, or puts it back: its socket, and its WebRTC traffic too.
    pub async fn set_offline(&self, member: usize, offline: bool) -> Result<()> {
        let member = &self.members[member];
        member.link()?.refuse(offline);
        self.lab.network().isolate(&member.host, offline).await
    }
}

impl Member {
    /// Who it is.
    pub fn client(&self) -> &Client {
        &self.client
    }

    /// Its connection to the server, if it came from [`Room::add_linked`].
    pub fn link(&self) -> Result<&Link> {
        self.link.as_ref().with_context(|| format!("{} has no link", self.said.name))
    }

    pub(super) fn host(&self) -> &Host {
        &self.host
    }
}

pub(super) fn name_of(index: usize) -> String {
    char::from_u32('A' as u32 + index as u32).filter(char::is_ascii_uppercase).map_or(format!("M{index}"), String::from)
}

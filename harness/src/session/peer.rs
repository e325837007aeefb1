//! `crosswire peer`: connects the client's state machine to a socket, an engine and the contract.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::sync::mpsc::{self, UnboundedReceiver};

use super::client::{Input, Output, SignalingClient};
use super::contract::{Event, Exit, PeerFlags, Stack};
use super::socket::{Report, Socket};
use crate::browser::{Browser, BrowserOptions, ScriptPage, as_program};
use crate::engine::{self, RunningEngine};
use crate::lab::Lab;
use crate::lab::emit;

/// With no barrier, how long to stay after success, so that siblings get the last messages.
const LINGER: Duration = Duration::from_millis(250);
/// How often to look for the release file.
const RELEASE_POLL: Duration = Duration::from_millis(5);

/// Returns the exit code.
pub(crate) async fn run(flags: PeerFlags) -> i32 {
    let (started, watchdog) = (Instant::now(), Duration::from_secs(u64::from(flags.max_runtime_secs) + 1));
    let exit =
        match as_program(watchdog, async |lab, slot| ReferenceClient::start(lab, flags, started, slot).await).await {
            Err(signalled) => return signalled,
            Ok(Ok(exit)) => exit,
            Ok(Err(error)) => {
                emit(&Event::Error { message: format!("{error:#}") }).map_or(Exit::Disconnected, |()| Exit::Local)
            }
        };
    emit(&Event::Exiting { code: exit as i32 }).map_or(Exit::Disconnected, |()| exit) as i32
}

struct ReferenceClient {
    flags: PeerFlags,
    client: SignalingClient,
    engine: RunningEngine,
    socket: Socket,
    reports: UnboundedReceiver<Value>,
    /// The socket whose reports count, and whether it ever opened.
    current: (u32, bool),
    release_at: Option<Instant>,
    frozen: bool,
}

impl ReferenceClient {
    async fn start(lab: &Lab, flags: PeerFlags, started: Instant, slot: &mut Option<Browser>) -> Result<Exit> {
        let address = local_address(&flags.server_url);
        let (engine, socket, reports) = match flags.stack {
            Stack::Native => {
                ensure!(!flags.mdns_obfuscation, "--mdns-obfuscation is for the browser client");
                let (reports, received) = mpsc::unbounded_channel();
                (engine::webrtc_rs::start(), Socket::Native { reports, open: None }, received)
            }
            Stack::Browser => {
                let launch = BrowserOptions {
                    mdns: flags.mdns_obfuscation,
                    loopback: address.is_loopback(),
                    ..BrowserOptions::default()
                };
                let ScriptPage { browser, page, reports, .. } = ScriptPage::start(lab, "peer", launch).await?;
                *slot = Some(browser);
                let (engine, reports) = engine::chromium::start(&page, reports).await?;
                page.evaluate(include_str!("socket.js")).await?;
                (engine, Socket::Page(page), reports)
            }
        };
        let client = SignalingClient::new(flags.clone(), address);
        let mut peer =
            Self { flags, client, engine, socket, reports, current: (0, false), release_at: None, frozen: false };
        let exit = peer.drive(started).await?;
        if exit == Exit::Success {
            peer.socket.flush().await;
        }
        Ok(exit)
    }

    async fn drive(&mut self, started: Instant) -> Result<Exit> {
        let mut orders = BufReader::new(tokio::io::stdin()).lines();
        let mut controlled = self.flags.remote_control;
        let mut input = (!controlled).then_some(Input::Start(None));
        loop {
            for output in input.map(|input| self.client.handle(started.elapsed(), input)).unwrap_or_default() {
                if let Some(exit) = self.carry_out(output) {
                    return Ok(exit);
                }
            }
            let release_at = self.release_at.unwrap_or(started);
            input = tokio::select! {
                biased;
                Some(report) = self.reports.recv() => serde_json::from_value(report).ok().and_then(|report| self.on_report(report)),
                Some(event) = self.engine.events.recv() => Some(Input::Engine(event)),
                order = orders.next_line(), if controlled => {
                    let order = order?;
                    controlled = order.is_some();
                    self.obey(order.as_deref().unwrap_or("release")).await?
                }
                () = tokio::time::sleep_until(release_at.into()), if self.release_at.is_some() => {
                    let held = self.flags.success_release_file.as_ref().is_some_and(|file| !file.exists());
                    self.release_at = held.then(|| Instant::now() + RELEASE_POLL);
                    (!held).then_some(Input::Release)
                }
                // The client stands in for the page's script, so its timers freeze with the page.
                () = tokio::time::sleep_until((started + self.client.deadline()).into()), if !self.frozen => Some(Input::Tick),
                else => Some(Input::Release),
            };
        }
    }

    fn carry_out(&mut self, output: Output) -> Option<Exit> {
        match output {
            Output::Connect => self.socket.open(self.current.0, self.flags.server_url.as_str()),
            Output::Disconnect => {
                self.current = (self.current.0 + 1, false);
                self.socket.close();
            }
            Output::Frame(frame) => self.socket.send(frame),
            Output::Engine(command) => (self.engine.send)(command),
            Output::Emit(event) => {
                if event == Event::SuccessCriteriaMet && !self.flags.remote_control {
                    let linger = if self.flags.success_release_file.is_some() { Duration::ZERO } else { LINGER };
                    self.release_at = Some(Instant::now() + linger);
                }
                return emit(&event).is_err().then_some(Exit::Disconnected);
            }
            Output::Exit(exit) => return Some(exit),
        }
        None
    }

    fn on_report(&mut self, Report { serial, kind, text }: Report) -> Option<Input> {
        match kind.as_str() {
            "lifecycle" => emit(&Event::PageLifecycle { state: text }).ok().and(None),
            _ if serial != self.current.0 => None,
            "opened" => {
                self.current.1 = true;
                Some(Input::Opened)
            }
            "frame" => Some(Input::Frame(text)),
            _ if self.current.1 => Some(Input::Closed(format!("websocket closed by server ({text})"))),
            _ => Some(Input::Closed(format!("can't connect to {} ({text})", self.flags.server_url))),
        }
    }

    async fn obey(&mut self, order: &str) -> Result<Option<Input>> {
        let (verb, text) = order.split_once(' ').map_or((order, None), |(verb, text)| (verb, Some(text.to_owned())));
        match (verb, &self.socket) {
            ("connect", _) => return Ok(Some(Input::Start(text))),
            ("probe", _) => return Ok(Some(Input::Probe(text.unwrap_or_default()))),
            ("release", _) => return Ok(Some(Input::Release)),
            ("freeze" | "resume", Socket::Page(page)) => {
                self.frozen = verb == "freeze";
                page.set_frozen(self.frozen).await.context("can't change the page's life cycle")?;
            }
            _ => eprintln!("ignoring the order {order:?}"),
        }
        Ok(None)
    }
}

/// The address from which this machine reaches the server. Asking the routing table sends nothing.
fn local_address(server: &url::Url) -> IpAddr {
    let find = || {
        let server = server.socket_addrs(|| Some(80)).ok()?.into_iter().min_by_key(|address| address.is_ipv6())?;
        let socket = UdpSocket::bind(if server.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).ok()?;
        socket.connect(server).ok()?;
        Some(socket.local_addr().ok()?.ip())
    };
    find().unwrap_or(Ipv4Addr::LOCALHOST.into())
}

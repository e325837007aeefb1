//! Sessions in which members join late, leave, drop out or are killed.

use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, ensure};
use futures_util::StreamExt;

use super::contract::Event;
use super::oracle;
use super::room::{Client, Room, Topology};
use super::scenarios::{add_busy, check_session, connected, gather, others, play};
use super::transcript::{Transcript, pick};
use crate::journal::{Verdict, fail, require};
use crate::lab::{Lab, Signal};
use crate::net::Host;
use crate::sandbox::Descendants;

fn messages(said: &Transcript) -> usize {
    said.all(pick!(Event::ChannelMessage { .. } => ())).len()
}

/// Two clients start a game with a seat-holder, which leaves. The third client takes its seat.
pub async fn late_join(lab: &Lab, [first, second, late]: &[Client; 3]) -> Result<()> {
    let mut room = Room::open(lab, Topology::Mesh, 3)?;
    for client in [first, second] {
        add_busy(&mut room, client, &["--expect-total-peers", "4"]).await?;
    }
    let holder = room.add(&Client::Native, &["--leave-on-game-start"]).await?;
    let joiner = add_busy(&mut room, late, &[]).await?;

    room.seat(0..=holder).await?;
    room.until_exit(holder).await?;
    oracle::exit(&room.members()[holder].said, 0)?;
    for member in 0..holder {
        room.until(member, "player_left", |said| said.has(|event| matches!(event, Event::PlayerLeft { .. }))).await?;
        room.until(member, "game_data_received", |said| {
            said.has(|event| matches!(event, Event::GameDataReceived { .. }))
        })
        .await?;
        room.until(member, "both channel messages", |said| messages(said) == 2).await?;
    }
    room.seat([joiner]).await?;
    room.until_success().await?;
    for member in [0, 1, joiner] {
        let channels = |said: &Transcript| said.under_last_plan().all(pick!(Event::ChannelOpen { .. } => ())).len();
        room.until(member, "four channels under the new plan", |said| channels(said) == 4).await?;
    }

    let mut all = room.transcripts();
    all.remove(holder);
    for (index, who) in all.iter().enumerate() {
        let (is_late, peers) = (index == 2, others(&all, who));
        oracle::handshake(who, 3, is_late)?;
        oracle::plan(who, if is_late { 1 } else { 2 }, &peers, None)?;
        oracle::roles(who)?;
        connected(who, &peers)?;
        // Both earlier payloads were sent before the joiner came, and must not be replayed to it.
        oracle::relay(who, if is_late { &[] } else { &peers })?;
    }
    room.close().await
}

/// The host of a star is killed. The server elects another, and the other two pair.
pub async fn host_leaves(lab: &Lab, clients: &[Client; 3]) -> Result<()> {
    let mut room = gather(lab, Topology::Star, clients, |_| vec![]).await?;
    check_session(&play(&mut room).await?, Topology::Star)?;

    room.let_exit(0);
    room.process(0)?.signal(Signal::SIGKILL);
    for member in [1, 2] {
        room.until(member, "messages from the other spoke", |said| messages(said) == 4).await?;
        room.until(member, "its own messages", |said| {
            said.all(pick!(Event::ChannelMessageSent { .. } => ())).len() == 4
        })
        .await?;
    }
    let all = room.transcripts();
    let elected = all[1].plans().pop().and_then(|plan| plan.host.clone());
    let Some(host) = all[1..].iter().find(|member| Some(member.id()) == elected.as_deref()) else {
        fail!("the new host, {elected:?}, is neither of the remaining members")
    };
    for who in &all[1..] {
        oracle::plan(who, 2, &others(&all[1..], who), Some(host))?;
        oracle::roles(who)?;
        connected(who, &others(&all, who))?;
    }
    room.close().await
}

/// The last client's socket is reset. It returns with its token and its id, and all pairs are rebuilt.
///
/// Every client must know `--reconnect`, which is not a core flag of the contract.
pub async fn reconnect(lab: &Lab, clients: &[Client]) -> Result<()> {
    let mut room = Room::open(lab, Topology::Mesh, clients.len())?;
    for client in clients {
        room.add_linked(client, &["--exchange", "--reconnect"]).await?;
    }
    let before = play(&mut room).await?;
    let dropped = clients.len() - 1;
    ensure!(room.members()[dropped].link()?.cut().await == 1, "the cut hit no connection");

    for member in 0..clients.len() {
        let count = |said: &Transcript| {
            let current = said.under_last_plan();
            messages(&current) + current.all(pick!(Event::ChannelMessageSent { .. } => ())).len()
        };
        room.until(member, "an exchange under a new plan", |said| {
            said.plans().len() == 2 && count(said) == 4 * dropped
        })
        .await?;
    }
    let all = room.transcripts();
    let returns = all[dropped].all(pick!(Event::Reconnected { player_id } => player_id.as_str()));
    require!(
        returns == [before[dropped].id()],
        "{} should return once with its old id, but did as {returns:?}",
        all[dropped].name
    );
    for who in &all {
        let peers = others(&all, who);
        oracle::plan(who, 2, &peers, None)?;
        require!(
            who.plans()[0].generation != who.plans()[1].generation,
            "{}'s second plan has the old generation",
            who.name
        );
        oracle::roles(who)?;
        oracle::exchange(&who.under_last_plan(), who.id(), &peers.iter().map(|peer| peer.id()).collect::<Vec<_>>())?;
    }
    room.close().await
}

/// In a full room of two, the second client's socket goes silent. The server's keep-alive, at its
/// default settings, frees the seat, and the third client takes it.
pub async fn half_open_seat(lab: &Lab, [stayer, silent, newcomer]: &[Client; 3]) -> Result<()> {
    /// It pings every 10 s, but skips a ping that follows traffic; then 5 s for the answer, and a margin.
    const KEEP_ALIVE: Duration = Duration::from_secs(10 + 10 + 5 + 3);
    lab.fast_forward(SystemTime::now())?;
    let mut room = Room::open(lab, Topology::Mesh, 2)?;
    room.add(stayer, &["--exchange", "--expect-total-peers", "3"]).await?;
    room.add_linked(silent, &["--exchange"]).await?;
    room.add(newcomer, &["--exchange"]).await?;
    room.seat(0..2).await?;
    room.until(0, "both channel messages", |said| messages(said) == 2).await?;
    room.until(1, "success_criteria_met", |said| said.has(|event| *event == Event::SuccessCriteriaMet)).await?;

    room.let_exit(1);
    ensure!(room.members()[1].link()?.half_open() == 1, "no connection went silent");
    let (since, gone) = (lab.clock().now(), Event::PlayerLeft { player_id: room.members()[1].said.id().into() });
    room.until(0, "player_left", |said| said.has(|event| *event == gone)).await?;
    let held = lab.clock().now() - since;
    require!(held < KEEP_ALIVE, "the silent member kept its seat for {held:?}");

    room.seat([2]).await?;
    room.until_success().await?;
    let all = room.transcripts();
    connected(&all[0], &[&all[1], &all[2]])?;
    connected(&all[2], &[&all[0]])?;
    room.close().await
}

/// A stub closes the socket after `Authenticate`. The client reports that once, and exits 3.
pub async fn mid_handshake_close(lab: &Lab, client: &Client) -> Result<()> {
    let stub = Host::default().listen(SocketAddr::new(lab.network().address(), 0))?;
    let mut room = Room::open(lab, Topology::Mesh, 2)?;
    room.add_at(client, &[], lab.network().add_host().await?, stub.local_addr()?, None).await?;
    room.seat([0]).await?;
    let close_early = async {
        let mut socket = tokio_tungstenite::accept_async(stub.accept().await?.0).await?;
        let first = socket.next().await.context("the client sent nothing")??;
        require!(first.to_text()?.contains("Authenticate"), "the client's first frame was {first}");
        socket.close(None).await?;
        Ok(Instant::now())
    };
    let mut closed = None;
    let stub = async {
        closed = Some(close_early.await);
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = stub => {}
        exited = room.until_exit(0) => exited?,
    }
    let closed: Result<Instant> = closed.unwrap_or_else(|| Err(anyhow!("the client ended before its first frame")));
    let closed_at = closed.map_err(|error| Verdict::Fail.because(format!("{error:#}; {}", room.describe_exit(0))))?;
    require!(
        closed_at.elapsed() < Duration::from_secs(20),
        "the client took {:?} to notice the close",
        closed_at.elapsed()
    );
    oracle::closed_in_handshake(&room.members()[0].said)
}

/// A seated client's process group gets `signal`. Nothing that it started in another group may outlive it.
pub async fn teardown(lab: &Lab, client: &Client, signal: Signal) -> Result<()> {
    const GRACE: Duration = Duration::from_secs(15);
    let mut room = Room::open(lab, Topology::Mesh, 2)?;
    room.add(client, &[]).await?;
    room.seat([0]).await?;
    room.until(0, "room_joined", |said| !said.id().is_empty()).await?;
    let children = Descendants::of(room.process(0)?.id());
    lab.note("cell", format!("the client has started {:?}", children.survivors()));
    ensure!(*client != Client::Browser || !children.survivors().is_empty(), "no browser was found below the client");

    room.process(0)?.signal(signal);
    room.until_exit(0).await?;
    let said = &room.members()[0].said;
    if signal == Signal::SIGTERM && *client == Client::Browser {
        require!(
            said.exit.and_then(|status| status.code()) == Some(143),
            "SIGTERM should give exit 143, not {:?}",
            said.exit
        );
        require!(!said.has(|event| matches!(event, Event::Exiting { .. })), "SIGTERM should give no `exiting` event");
    }
    // Only a parent is told of an exit, so this has to look.
    require!(
        lab.poll(GRACE, async || Ok(children.survivors().is_empty())).await?,
        "{:?} outlived the client by {GRACE:?}",
        children.survivors()
    );
    Ok(())
}

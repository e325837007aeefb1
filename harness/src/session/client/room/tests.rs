//! The state machine, with no socket and no clock.

use clap::Parser;

use super::*;
use crate::engine;

struct Fixture {
    client: SignalingClient,
    outputs: Vec<Output>,
}

impl Fixture {
    /// A client `a` that has joined a started room with `b`, and is to answer `b`'s offer.
    fn planned(flags: &str) -> Self {
        let flags = PeerFlags::parse_from(
            format!("peer native --server-url ws://127.0.0.1/ --join-code X {flags}").split_whitespace(),
        );
        let mut fixture = Self { client: SignalingClient::new(flags, [127, 0, 0, 1].into()), outputs: Vec::new() };
        fixture.feed(0, Input::Start(None));
        fixture.feed(0, Input::Opened);
        fixture.hear("ProtocolInfo", json!({ "protocol_version": 3 }));
        let players = json!([{ "id": "a" }, { "id": "b" }]);
        let seat = json!({ "room_id": "r", "room_code": "X", "player_id": "a", "current_players": players, "lobby_state": "lobby" });
        fixture.hear("RoomJoined", seat);
        fixture.hear("GameStarting", json!({ "peer_connections": [] }));
        fixture.plan("one");
        fixture
    }

    fn feed(&mut self, second: u64, input: Input) -> &[Output] {
        self.outputs = self.client.handle(Duration::from_secs(second), input);
        &self.outputs
    }

    fn hear(&mut self, kind: &str, data: Value) -> &[Output] {
        self.feed(0, Input::Frame(wire::frame(kind, data)))
    }

    fn plan(&mut self, generation: &str) -> &[Output] {
        let peers = json!([{ "player_id": "b", "initiate": false }]);
        self.hear("SessionPlan", json!({ "generation": generation, "topology": "mesh", "transport": "webrtc", "peers": peers, "fallback": "relay" }))
    }

    fn signal(&mut self, generation: &str, signal: Value) -> Vec<&engine::EngineCommand> {
        let outputs = self.hear("Signal", json!({ "from": "b", "generation": generation, "signal": signal }));
        outputs
            .iter()
            .filter_map(|output| if let Output::Engine(command) = output { Some(command) } else { None })
            .collect()
    }
}

#[test]
fn candidates_are_held_until_the_remote_description() {
    let mut peer = Fixture::planned("");
    assert!(peer.signal("one", json!({ "IceCandidate": "candidate:1 1 udp 1 127.0.0.1 9 typ host" })).is_empty());
    let commands = peer.signal("one", json!({ "Offer": "v=0" }));
    assert!(
        matches!(commands[..], [engine::EngineCommand::Accept { .. }, engine::EngineCommand::Candidate { .. }]),
        "{commands:?}"
    );
}

#[test]
fn a_new_generation_rebuilds_pairs_and_silences_the_old() {
    let mut peer = Fixture::planned("");
    assert!(peer.plan("two").contains(&Output::Engine(engine::EngineCommand::Close { pc: 1 })));
    assert!(peer.signal("one", json!({ "Offer": "v=0" })).is_empty());
    assert_eq!(peer.feed(0, Input::Engine(engine::EngineEvent::State { pc: 1, state: "failed".into() })), []);
}

#[test]
fn a_crippled_client_strips_the_candidates_inside_a_description() {
    let mut peer = Fixture::planned("--cripple-ice");
    let commands = peer.signal("one", json!({ "Offer": "v=0\r\na=candidate:1 1 udp 1 127.0.0.1 9 typ host\r\n" }));
    assert!(matches!(commands[..], [engine::EngineCommand::Accept { sdp, .. }] if sdp == "v=0\r\n"), "{commands:?}");
}

#[test]
fn on_loopback_no_other_address_is_signalled() {
    let candidate =
        engine::Candidate { candidate: "candidate:1 1 udp 1 192.0.2.1 9 typ host".into(), ..Default::default() };
    assert_eq!(
        Fixture::planned("")
            .feed(0, Input::Engine(engine::EngineEvent::Candidate { pc: 1, candidate: Some(candidate) })),
        []
    );
}

#[test]
fn a_pair_that_never_connects_falls_back_and_then_runs_out_of_time() {
    let mut peer = Fixture::planned("--p2p-timeout-secs 5 --run-for-secs 8");
    assert_eq!(peer.client.deadline(), Duration::from_secs(5));
    assert!(peer.feed(5, Input::Tick).contains(&Output::Emit(Event::FallbackEngaged)));
    let last = peer.feed(8, Input::Tick);
    assert!(
        matches!(last, [Output::Emit(Event::Error { message }), Output::Exit(Exit::Unmet)] if message.contains("status of b")),
        "{last:?}"
    );
}

#[test]
fn an_unanswered_ping_is_fatal() {
    let mut peer = Fixture::planned("--p2p-timeout-secs 99");
    assert_eq!(peer.feed(10, Input::Tick), [Output::Frame(r#"{"type":"Ping"}"#.into())]);
    assert_eq!(peer.feed(21, Input::Tick).last(), Some(&Output::Exit(Exit::Disconnected)));
}

#[test]
fn unknown_messages_are_ignored_and_malformed_ones_are_fatal() {
    let mut peer = Fixture::planned("");
    assert_eq!(peer.hear("FromTheFuture", json!({ "x": 1 })), []);
    assert_eq!(peer.hear("PlayerLeft", json!({})).last(), Some(&Output::Exit(Exit::Refused)));
}

proptest::proptest! {
    #![proptest_config(crate::testing::seeded_cases(128))]
    /// A deadline that a tick does not clear would make the driver spin.
    #[test]
    fn ticks_always_move_the_deadline_on(reconnect: bool, steps in proptest::collection::vec(0..4u8, 0..40)) {
        let mut client = Fixture::planned(if reconnect { "--reconnect" } else { "" }).client;
        for step in steps {
            let input = match step {
                0 => Input::Closed("gone".into()),
                1 => Input::Engine(engine::EngineEvent::State { pc: 1, state: "failed".into() }),
                _ => Input::Frame(wire::frame("Pong", Value::Null)),
            };
            client.handle(client.now, input);
            let deadline = client.deadline();
            for _ in 0..3 {
                client.handle(deadline, Input::Tick);
            }
            assert!(client.stage == Stage::Done || client.deadline() > deadline);
        }
    }
}

#[test]
fn fuzz_the_servers_frames() {
    let sample = r#"{"type":"Signal","data":{"from":"b","generation":"one","signal":{"Offer":"v=0"}}}
        {"type":"Signal","data":{"from":"b","generation":"one","signal":{"IceCandidate":"candidate:1"}}}
        {"type":"PeerTransportStatus","data":{"peer_id":"b","transport":"webrtc","connected":true}}
        {"type":"PlayerLeft","data":{"player_id":"b"}}"#;
    crate::testing::fuzz_text(sample, |text| {
        let mut peer = Fixture::planned("");
        text.lines().for_each(|frame| _ = peer.feed(0, Input::Frame(frame.into())));
    });
}

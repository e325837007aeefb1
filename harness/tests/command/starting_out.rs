//! A new user's first commands.

use crate::{Place, run};

#[test]
fn init_overwrites_nothing() {
    let place = Place::new();
    place.write("hooks.js", "mine");
    place.run("init").expect(2, &["hooks.js exists"]);
    assert!(place.read("hooks.js") == "mine" && !place.path().join("work/crosswire.toml").exists());
}

#[test]
fn the_starter_app_fails_once_it_is_broken_as_its_comment_says() {
    let place = Place::new();
    place.run("init").expect(0, &["wrote crosswire.toml"]);
    place.run("chaos --leave half-open --settle 20s").expect(0, &["1 pass"]);
    let app = "crosswire-example/public/app.js";
    place.write(app, place.read(app).replace(", signal }", " }"));
    place.run("chaos --leave half-open --settle 20s --no-shrink").expect(1, &["the states differ"]);
}

#[test]
fn the_doctor_gives_remedies() {
    let place = Place::new();
    run(place.command("doctor").env("CROSSWIRE_LAB", "portable"))
        .expect(0, &["ok      browser", "warning namespaces", "warning clock", "apparmor_restrict", "/dev/shm"]);
    run(place.command("doctor").env("CROSSWIRE_CHROMIUM", "false"))
        .expect(1, &["FAILED  browser", "in CROSSWIRE_CHROMIUM"]);
}

#[test]
fn a_selection_that_names_nothing_lists_what_there_is() {
    let place = Place::new();
    place.run("matrix --engines chrome").expect(2, &["webrtc-rs, chromium, firefox, str0m"]);
    place.run("matrix --network nat").expect(2, &["cone-nat"]);
    place.run("chaos").expect(2, &["crosswire init"]);
}

#[test]
fn members_from_the_config_take_part_and_may_have_known_failures() {
    let (place, own) = (Place::new(), crosswire::lab::own_command().unwrap());
    let own = serde_json::json!([own.get_program().to_str(), own.get_args().next().unwrap().to_str()]).to_string();
    let own = own.trim_matches(['[', ']']);
    place.write("stubborn.sh", r#""$@" | sed -u 's/"event":"description"/"event":"error","message":"not today"/'"#);
    place.write(
        "crosswire.toml",
        format!(
            r#"version = 1
            client = [{{ name = "mine", command = [{own}, "peer", "native"] }}, {{ name = "quitter", command = ["true"] }}]
            audio-peer = [{{ name = "mine", command = [{own}, "audio", "native"] }}]
            engine = [{{ name = "stubborn", command = ["sh", "stubborn.sh", {own}, "engine", "str0m"] }}]
            known-failure = [{{ engine = "stubborn", version = "0.", cells = ["*-stubborn-to-*", "*-str0m-to-str0m"], symptom = "not today", evidence = "" }},
                {{ engine = "quitter", cells = ["*-quitter"], symptom = "before its first frame", evidence = "" }}]"#
        ),
    );
    place.run("matrix --suite session --engines mine --case late-join").expect(0, &["pass session-late-join-mine"]);
    place
        .run("matrix --suite session --engines mine,quitter --case mid-handshake-close")
        .expect(0, &["1 known-failure"]);
    place.run("matrix --suite audio --engines mine --case mute").expect(0, &["pass audio-mute-mine-to-mine"]);
    place.run("matrix --engines stubborn,str0m --case hello").expect(1, &["1 pass, 2 known-failure, 1 fail"]);

    // The same words from the other end are another bug.
    place.write(
        "crosswire.toml",
        place.read("crosswire.toml").replace("engine = \"stubborn\", version", "engine = \"str0m\", version"),
    );
    place.run("matrix --engines stubborn,str0m --case hello").expect(1, &["1 pass, 3 fail"]);
}

#[test]
fn the_doctor_notices_a_machine_without_fonts() {
    let place = Place::new();
    place.write("fonts.conf", "<fontconfig></fontconfig>");
    run(place.command("doctor").env("FONTCONFIG_FILE", place.path().join("work/fonts.conf")))
        .expect(1, &["FAILED  browser", "install a font"]);
}

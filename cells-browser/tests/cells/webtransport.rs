//! The faults of a chaos run stop WebTransport too, which does not go through the fault proxy.

use std::time::SystemTime;

use crosswire::chaos::{App, Sockets};
use crosswire::config::Config;
use crosswire::lab::Lab;
use crosswire::{Result, cell};

const PREPARE: &str = "fetch('http://localhost:4443/certificate.sha256').then((response) => response.text()).then((hash) => {
    const options = { serverCertificateHashes: [{ algorithm: 'sha-256', value: Uint8Array.fromHex(hash.trim()) }] };
    const silence = () => new Promise((resolve) => setTimeout(resolve, 2000, false));
    window.connects = () => Promise.race([(window.session = new WebTransport('https://127.0.0.1:4443/', options)).ready.then(() => true, () => false), silence()]);
})";

/// An empty page beside a real relay, which has been shown to be within A's reach.
async fn start(lab: &Lab) -> Result<App> {
    lab.require_namespaces("stopping WebTransport")?;
    let (own, folder) = (crosswire::lab::own_command()?, lab.folder("app")?);
    let flags = "moq-relay -- --listen 127.0.0.1:4443 --web-http-listen 127.0.0.1:4443 --listen-tls-generate localhost --auth-public **";
    let program = [own.get_program()].into_iter().chain(own.get_args()).map(|word| word.to_str().unwrap());
    let command = Vec::from_iter(program.chain(flags.split(' ')));
    let config = format!(
        "version = 1
        service = [{{ name = 'moq', port = 4443, command = {command:?} }}, {{ name = 'site', port = 8080, static = '.' }}]
        app.url = 'http://localhost:8080/'"
    );
    for (file, text) in [
        ("crosswire.toml", &*config),
        ("index.html", ""),
        ("hooks.js", "export const act = () => {}, state = () => 1;"),
    ] {
        std::fs::write(folder.join(file), text)?;
    }
    lab.fast_forward(SystemTime::now())?;
    let mut app = App::start(lab, &Config::load(folder.join("crosswire.toml"))?, 1).await?;
    app.device("A")?.evaluate(PREPARE).await?;
    assert!(connects(&mut app).await?);
    Ok(app)
}

async fn connects(app: &mut App) -> Result<bool> {
    Ok(app.device("A")?.evaluate("connects()").await? == true)
}

#[test]
fn offline_stops_it() {
    cell(async |lab| {
        let mut app = start(lab).await?;
        app.device("A")?.offline(Sockets::Cut).await?;
        assert!(!connects(&mut app).await?);
        app.device("A")?.online().await?;
        assert!(connects(&mut app).await?);
        Ok(())
    });
}

#[test]
fn down_stops_it() {
    cell(async |lab| {
        let mut app = start(lab).await?;
        app.down("moq").await;
        assert!(!connects(&mut app).await?);
        app.up("moq").await;
        assert!(connects(&mut app).await?);
        Ok(())
    });
}

#[test]
fn half_open_silences_a_session_and_lets_new_ones_through() {
    cell(async |lab| {
        let mut app = start(lab).await?;
        app.device("A")?.half_open();
        let ending = "Promise.race([session.closed, new Promise((resolve) => setTimeout(resolve, 60_000))])";
        app.device("A")?.evaluate(&format!("{ending}.catch(() => (window.timedOut = true)); 0")).await?;
        lab.clock().sleep(std::time::Duration::from_secs(60)).await;
        assert_eq!(app.device("A")?.evaluate("window.timedOut").await?, true);
        assert!(connects(&mut app).await?);
        Ok(())
    });
}

//! Waits until a service has started.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use hyper::header::HOST;
use hyper_util::rt::TokioIo;

use super::replica::{Replica, shown};
use crate::config::Ready;

pub(super) const START_LIMIT: Duration = Duration::from_secs(60);
/// For one try of a `ready` path or command.
const TRY_LIMIT: Duration = Duration::from_secs(10);

impl Replica {
    /// `log` gives the end of the service's log, for the message if it never is.
    pub async fn until_ready(&self, log: impl Fn() -> String) -> Result<()> {
        let (name, port) = (self.name(), self.service.port);
        let (what, key) = match &self.service.ready {
            None if port == 0 => return self.lab.pause(Duration::ZERO).await,
            None => (format!("{name} to listen on port {port}"), "port"),
            Some(Ready::Path(path)) => (format!("{name} to answer {path} on port {port}"), "ready"),
            Some(Ready::Command(words)) => (format!("{} to say that {name} is ready", shown(words)), "ready"),
        };
        // Not `Lab::poll`: the compiler can't yet prove a future with an async closure to be `Send`.
        let (began, context) = (self.lab.clock().now(), || format!("while waiting for {what}"));
        loop {
            let answer = self.lab.within(TRY_LIMIT, self.complaint()).await.with_context(context)?;
            let Some(complaint) = answer.unwrap_or(Ok(Some("no answer".into())))? else { return Ok(()) };
            ensure!(
                self.lab.pause_before_asking_again(began, START_LIMIT).await.with_context(context)?,
                "waited {} s in vain for {what} (the last try: {complaint}); check its `{key}`. Its command is {}{}",
                START_LIMIT.as_secs(),
                shown(&self.service.command),
                log()
            );
        }
    }

    /// Why it is not ready yet, if it is not.
    async fn complaint(&self) -> Result<Option<String>> {
        // A command is far more costly than a connection.
        let connection = self.destination.host.dial(self.service.port).await;
        Ok(match (&self.service.ready, connection) {
            (_, Err(error)) if self.service.port != 0 => Some(error.to_string()),
            (Some(Ready::Command(words)), _) => {
                let process = self.command(&format!("{}-ready", self.name()), words)?.quiet().start()?;
                let status = process.exited().await;
                (!status.success()).then(|| format!("{status}{}", process.last_words()))
            }
            (Some(Ready::Path(path)), Ok(stream)) => match self.get(stream, path).await {
                Ok(status) => (!status.is_success()).then(|| format!("the status is {status}")),
                Err(error) => Some(error.to_string()),
            },
            _ => None,
        })
    }

    async fn get(&self, stream: tokio::net::TcpStream, path: &str) -> Result<hyper::StatusCode> {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let request =
            hyper::Request::get(path).header(HOST, format!("localhost:{}", self.service.port)).body(String::new())?;
        let _connection = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(connection));
        Ok(sender.send_request(request).await?.status())
    }
}

//! The DevTools protocol over Chromium's debugging pipe: JSON messages, each ended by a zero byte.

use std::collections::HashMap;
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, anyhow};
use command_fds::{CommandFdExt, FdMapping};
use futures_util::FutureExt;
use headless_chrome::protocol::cdp::types::Method;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::unix::pipe;
use tokio::sync::{mpsc, oneshot};

/// An event, left as JSON: the bundled protocol is older than the browser, and would drop some.
pub(crate) struct BrowserEvent {
    pub method: String,
    pub params: Value,
    /// Where it comes from.
    pub session: DevTools,
}

/// Runs on the reader's task, so it has seen every event that precedes a reply by the time that
/// the reply is delivered.
type Handler = Arc<dyn Fn(&BrowserEvent) + Send + Sync>;

/// The browser itself, or one of its targets. Clones share it.
#[derive(Clone)]
pub(crate) struct DevTools {
    id: Option<String>,
    shared: Arc<Shared>,
}

struct Shared {
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    calls: u32,
    pending: HashMap<u32, (Option<String>, oneshot::Sender<Result<Value>>)>,
    handlers: HashMap<Option<String>, Handler>,
    /// The sessions that are another client's, each with where its messages go.
    lent: HashMap<String, mpsc::UnboundedSender<Vec<u8>>>,
    closed: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Incoming {
    id: Option<u32>,
    session_id: Option<String>,
    #[serde(default)]
    method: String,
    #[serde(default, alias = "result")]
    params: Value,
    error: Option<Value>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Outgoing<'a, Call> {
    #[serde(flatten)]
    call: Call,
    #[serde(skip_serializing_if = "Option::is_none")]
    session_id: Option<&'a str>,
}

impl DevTools {
    /// Talks to the process that `command` will start, which reads its descriptor 3 and writes its descriptor 4.
    pub fn over_pipes_to(command: &mut Command) -> Result<Self> {
        let ((it_reads, we_write), (we_read, it_writes)) = (std::io::pipe()?, std::io::pipe()?);
        command.fd_mappings(vec![
            FdMapping { parent_fd: it_reads.into(), child_fd: 3 },
            FdMapping { parent_fd: it_writes.into(), child_fd: 4 },
        ])?;
        let (mut writer, reader) =
            (pipe::Sender::from_owned_fd(we_write.into())?, pipe::Receiver::from_owned_fd(we_read.into())?);
        let (outgoing, mut queue) = mpsc::unbounded_channel::<Vec<u8>>();
        tokio::spawn(async move {
            while let Some(message) = queue.recv().await {
                if writer.write_all(&message).await.is_err() {
                    break;
                }
            }
        });
        let browser = Self { id: None, shared: Arc::new(Shared { outgoing, state: Mutex::default() }) };
        tokio::spawn(browser.clone().read(reader));
        Ok(browser)
    }

    async fn read(self, reader: pipe::Receiver) {
        let mut messages = BufReader::with_capacity(1 << 16, reader).split(0);
        while let Ok(Some(message)) = messages.next_segment().await {
            // Chromium escapes half a surrogate pair, which is not valid in a Rust string.
            let parsed = serde_json::from_slice(&message)
                .or_else(|_| serde_json::from_str(&String::from_utf8_lossy(&message).replace("\\ud", "\\u0")));
            let Ok::<Incoming, _>(incoming) = parsed else { continue };
            let client = incoming.session_id.as_ref().and_then(|id| self.state().lent.get(id).cloned());
            match client {
                Some(client) => self.pass_on(&incoming, message, client),
                None => self.dispatch(incoming),
            }
        }
        let mut state = self.state();
        *state = State { closed: true, ..State::default() };
    }

    /// The sessions that a lent one attaches to are that client's too.
    fn pass_on(&self, incoming: &Incoming, message: Vec<u8>, client: mpsc::UnboundedSender<Vec<u8>>) {
        let _ = client.send(message);
        match (incoming.method.as_str(), incoming.params["sessionId"].as_str()) {
            ("Target.attachedToTarget", Some(child)) => self.lend(child, client),
            ("Target.detachedFromTarget", Some(child)) => _ = self.state().lent.remove(child),
            _ => {}
        }
    }

    /// From now on the messages of the session `id` go to `client`, as they are.
    pub(super) fn lend(&self, id: &str, client: mpsc::UnboundedSender<Vec<u8>>) {
        self.state().lent.insert(id.into(), client);
    }

    pub(super) fn send_as_it_is(&self, mut message: Vec<u8>) {
        message.push(0);
        let _ = self.shared.outgoing.send(message);
    }

    fn dispatch(&self, Incoming { id, session_id, method, params, error }: Incoming) {
        if let Some(id) = id {
            if let Some((_, reply)) = self.state().pending.remove(&id) {
                let _ = reply
                    .send(error.map_or(Ok(params), |error| {
                        Err(anyhow!("{}", error["message"].as_str().unwrap_or("refused")))
                    }));
            }
            return;
        }
        let event = BrowserEvent { method, params, session: Self { id: session_id, shared: self.shared.clone() } };
        let handler = self.state().handlers.get(&event.session.id).cloned();
        if let Some(handler) = handler {
            handler(&event);
        }
        // A target that is gone never answers.
        let gone = match event.method.as_str() {
            "Target.detachedFromTarget" => event.params["sessionId"].as_str().map(String::from),
            "Inspector.targetCrashed" => event.session.id.clone(),
            _ => return,
        };
        let mut state = self.state();
        state.pending.retain(|_, (session, _)| *session != gone);
        if event.method == "Target.detachedFromTarget" {
            state.handlers.remove(&gone);
        }
    }

    /// The session of an attached target.
    pub fn child(&self, id: &str) -> Self {
        Self { id: Some(id.into()), shared: self.shared.clone() }
    }

    pub fn on_event(&self, handler: impl Fn(&BrowserEvent) + Send + Sync + 'static) {
        self.state().handlers.insert(self.id.clone(), Arc::new(handler));
    }

    /// Sends the call at once, so calls are carried out in order whether or not replies are awaited.
    ///
    /// The generated types have no defaults, so `params` names only the fields that it sets.
    pub fn call<M>(&self, params: Value) -> impl Future<Output = Result<M::ReturnObject>> + use<M>
    where
        M: Method + Serialize + DeserializeOwned,
    {
        let reply = serde_json::from_value::<M>(params).map(|method| self.send(|id| method.to_method_call(id)));
        async move { anyhow::Ok(serde_json::from_value(reply?.await?)?) }.map(|reply| reply.context(M::NAME))
    }

    /// Sends a call whose reply does not matter.
    pub fn tell<M: Method + Serialize + DeserializeOwned>(&self, params: Value) {
        let method: M =
            serde_json::from_value(params).unwrap_or_else(|error| panic!("bad parameters for {}: {error}", M::NAME));
        drop(self.send(|id| method.to_method_call(id)));
    }

    /// For methods that are newer than the bundled protocol.
    pub fn call_untyped(&self, method: &'static str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        self.send(|id| serde_json::json!({ "id": id, "method": method, "params": params }))
            .map(move |reply| reply.context(method))
    }

    fn send<Call: Serialize, F: FnOnce(u32) -> Call>(
        &self,
        call: F,
    ) -> futures_util::future::BoxFuture<'static, Result<Value>> {
        let (sender, reply) = oneshot::channel();
        let mut state = self.state();
        state.calls += 1;
        let id = state.calls;
        if !state.closed {
            state.pending.insert(id, (self.id.clone(), sender));
        }
        let message = serde_json::to_vec(&Outgoing { call: call(id), session_id: self.id.as_deref() });
        self.send_as_it_is(message.expect("calls are plain data"));
        Box::pin(async { reply.await.map_err(|_| anyhow!("the page or the browser is gone"))? })
    }

    fn state(&self) -> std::sync::MutexGuard<'_, State> {
        self.shared.state.lock().expect("no holder panics")
    }
}

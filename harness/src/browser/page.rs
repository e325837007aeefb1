//! One page, and what can be done to it from outside.

use anyhow::{Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use headless_chrome::protocol::cdp::{Browser, Page as PageDomain, Runtime, Target};
use serde_json::{Value, json};

use super::cdp::{BrowserEvent, DevTools};

/// The function through which page scripts send text to the driver.
const BINDING: &str = "crosswireReport";

#[derive(Clone)]
pub(crate) struct Page {
    pub session: DevTools,
    pub target: String,
    browser: DevTools,
}

/// An exception that page script threw.
#[derive(Debug)]
pub(crate) struct Thrown(pub String);

impl std::fmt::Display for Thrown {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Thrown {}

impl Thrown {
    /// From the protocol's `ExceptionDetails`.
    pub fn from_details(details: &Value) -> Self {
        let exception = &details["exception"];
        let text =
            [&exception["description"], &exception["value"], &details["text"]].into_iter().find(|text| !text.is_null());
        Self(text.map(|text| text.as_str().map_or_else(|| text.to_string(), String::from)).unwrap_or_default())
    }
}

/// Runs `expression` in a page or worker, and awaits its value if that is a promise.
pub(crate) fn evaluate(
    session: &DevTools,
    expression: &str,
    is_gesture: bool,
) -> impl Future<Output = Result<Value>> + use<> {
    // Untyped, because the bundled protocol rejects kinds of object that it has not heard of.
    let call = session.call_untyped(
        "Runtime.evaluate",
        json!({ "expression": expression, "awaitPromise": true, "returnByValue": true, "userGesture": is_gesture }),
    );
    async move {
        let mut reply = call.await?;
        match reply.get("exceptionDetails") {
            Some(details) => Err(Thrown::from_details(details).into()),
            None => Ok(reply["result"]["value"].take()),
        }
    }
}

impl BrowserEvent {
    /// The text that a page script reported, if that is what this event carries.
    pub fn report(&self) -> Option<&str> {
        self.params["payload"]
            .as_str()
            .filter(|_| self.method == "Runtime.bindingCalled" && self.params["name"] == BINDING)
    }

    /// A console line or an uncaught error, as a line for the journal.
    pub fn console_line(&self) -> Option<String> {
        match self.method.as_str() {
            "Runtime.consoleAPICalled" => {
                let shown = |argument: &Value| match (&argument["value"], &argument["description"]) {
                    (Value::String(text), _) | (Value::Null, Value::String(text)) => text.clone(),
                    (value, _) => value.to_string(),
                };
                let arguments: Vec<_> = self.params["args"].as_array()?.iter().map(shown).collect();
                Some(format!("console.{}: {}", self.params["type"].as_str()?, arguments.join(" ")))
            }
            "Log.entryAdded" => Some(format!("browser: {}", self.params["entry"]["text"].as_str()?)),
            "Runtime.exceptionThrown" => {
                Some(format!("page error: {}", Thrown::from_details(&self.params["exceptionDetails"])))
            }
            _ => None,
        }
    }
}

impl DevTools {
    /// Turns on the events that carry reports and console lines.
    pub fn enable_reports(&self) {
        self.tell::<Runtime::Enable>(json!(null));
        self.tell::<Runtime::AddBinding>(json!({ "name": BINDING }));
    }
}

impl Page {
    pub(super) fn new(browser: DevTools, target: String, session: &str) -> Self {
        Self { session: browser.child(session), target, browser }
    }

    pub fn evaluate(&self, expression: &str) -> impl Future<Output = Result<Value>> + use<> {
        self.evaluate_as(expression, false)
    }

    /// With `is_gesture`, the page may do what it may after a click, such as open a window.
    pub fn evaluate_as(&self, expression: &str, is_gesture: bool) -> impl Future<Output = Result<Value>> + use<> {
        evaluate(&self.session, expression, is_gesture)
    }

    /// Returns once the new document has replaced the old. An error is the network's.
    pub async fn navigate(&self, url: &str) -> Result<()> {
        match self.session.call::<PageDomain::Navigate>(json!({ "url": url })).await?.error_text {
            Some(error) if !error.is_empty() => bail!("{url} did not load: {error}"),
            _ => Ok(()),
        }
    }

    /// Minimises or restores the window, which is the only way to hide a page for real.
    pub async fn set_hidden(&self, hidden: bool) -> Result<()> {
        let window =
            self.browser.call::<Browser::GetWindowForTarget>(json!({ "targetId": self.target })).await?.window_id;
        let bounds = json!({ "windowState": if hidden { "minimized" } else { "normal" } });
        self.browser.call::<Browser::SetWindowBounds>(json!({ "windowId": window, "bounds": bounds })).await.map(drop)
    }

    /// A page that is resumed stays hidden.
    pub async fn set_frozen(&self, frozen: bool) -> Result<()> {
        let state = if frozen { "frozen" } else { "active" };
        self.session.call::<PageDomain::SetWebLifecycleState>(json!({ "state": state })).await.map(drop)
    }

    /// Kills the renderer. The session then gets `Inspector.targetCrashed`.
    pub fn crash(&self) {
        self.session.tell::<PageDomain::Crash>(json!(null));
    }

    /// With `ask_first`, the page gets `beforeunload`.
    pub async fn close(&self, ask_first: bool) -> Result<()> {
        if ask_first {
            // The page may be gone before it has answered.
            self.session.tell::<PageDomain::Close>(Value::Null);
            return Ok(());
        }
        self.browser.call::<Target::CloseTarget>(json!({ "targetId": self.target })).await.map(drop)
    }

    /// A PNG of the window.
    pub async fn screenshot(&self) -> Result<Vec<u8>> {
        Ok(BASE64_STANDARD.decode(self.session.call::<PageDomain::CaptureScreenshot>(json!({})).await?.data)?)
    }
}

//! What a chaos run needs of the thing that it tests.

use std::time::Duration;

use anyhow::Result;
use serde_json::Value;

use super::history::History;
use super::judge::StateText;
use super::step::Step;
use super::targets::{Cast, Targets};
use super::traffic_checks::Reading;

/// Something that chaos can be done to.
#[allow(async_fn_in_trait, reason = "a cell runs on one thread, so no future has to be Send")]
pub trait Subject {
    /// Whom steps can be aimed at.
    fn cast(&self) -> Cast;

    /// Carries out a step that makes sense now, and records the effect that was observed.
    /// A fault that should have bitten and did not is an `inconclusive` error.
    async fn apply(&mut self, step: &Step) -> Result<()>;

    /// One device's state, or `None` if it is not ready to give one.
    async fn state(&mut self, device: &str) -> Result<Option<Value>>;

    /// Says what is wrong with the state that all agree on, if anything is.
    async fn check(&mut self, _state: &Value) -> Result<Option<String>> {
        Ok(None)
    }

    /// Whether the last step was a socket fault that found no socket to hit. It then counts as skipped.
    fn last_fault_missed(&self) -> bool {
        false
    }

    /// [`Subject::cast`], with the copies of its services.
    #[doc(hidden)]
    fn targets(&self) -> Targets {
        self.cast().into()
    }

    /// Whether it can take the steps and checks that were added after the first release.
    #[doc(hidden)]
    fn is_a_web_app(&self) -> bool {
        false
    }

    #[doc(hidden)]
    fn set_delay(&mut self, _device: &str, _delay: Duration) {}

    /// Has the cell fail once any device keeps up so many bursts a second.
    #[doc(hidden)]
    fn fail_at(&self, _storm_rate: u64) {}

    /// The bursts and packets that have crossed a device's link. [`Subject::activity`] tells of each.
    #[doc(hidden)]
    fn crossings(&self, _device: &str) -> u64 {
        0
    }

    /// Without `ask_pages`, it leaves out what only they know.
    #[doc(hidden)]
    async fn reading(&self, _device: &str, _ask_pages: bool) -> Result<Reading> {
        Ok(Reading::default())
    }

    /// What the `invariant` hook has against one tab.
    #[doc(hidden)]
    async fn invariant(&mut self, _tab: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// For a call: whose picture or sound somebody still does not play after at most `limit`.
    #[doc(hidden)]
    async fn call_complaint(&self, _limit: Duration) -> Result<Option<String>> {
        Ok(None)
    }

    /// Only a call may lack `act` and `state`.
    #[doc(hidden)]
    fn has_hook(&self, _hook: &str) -> bool {
        true
    }

    /// Called once no fault can explain any longer that an act can't be carried out.
    #[doc(hidden)]
    fn expect_health(&self) {}

    /// For a recorded run: a JPEG in Base64, if the tab has painted since the last call.
    #[doc(hidden)]
    fn new_picture(&mut self, _tab: &str) -> Option<String> {
        None
    }

    /// Called before each step with its number, and with `None` at the end.
    #[doc(hidden)]
    async fn reach(&mut self, _step: Option<usize>) -> Result<()> {
        Ok(())
    }

    /// Logs a device in once more.
    #[doc(hidden)]
    async fn set_up_again(&mut self, _tab: &str) -> Result<()> {
        Ok(())
    }

    /// Starts the newcomer, if there is one, and returns its name.
    #[doc(hidden)]
    async fn add_newcomer(&mut self) -> Result<Option<String>> {
        Ok(None)
    }

    /// [`Subject::state`] as text, for a subject whose states are too large to hold as trees.
    #[doc(hidden)]
    async fn state_text(&mut self, device: &str) -> Result<Option<StateText>> {
        Ok(self.state(device).await?.map(StateText::of))
    }

    /// [`Subject::check`], likewise.
    #[doc(hidden)]
    async fn check_text(&mut self, state: &StateText, _history: &History) -> Result<Option<String>> {
        self.check(&serde_json::from_str(state.get())?).await
    }

    /// Why `step` could change nothing here, if that is known before it is taken.
    #[doc(hidden)]
    fn obstacle_to(&self, _step: &Step) -> Option<String> {
        None
    }

    /// Called once every fault has been undone.
    async fn calm(&mut self) -> Result<()> {
        Ok(())
    }

    /// Resolves when a state may have changed. It only makes the time of agreement more exact.
    async fn activity(&self) {
        std::future::pending().await
    }

    /// Saves what helps to understand the run.
    async fn save_evidence(&mut self, _failed: bool) {}
}

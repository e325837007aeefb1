//! The table of cases.

use super::pair::Pair;
use crate::engine::CandidateStyle;
use crate::engine::Settings;
use crate::lab::define_cases;

/// Hands the table to another macro. The cells use it too, so that a new row is tested at once.
#[doc(hidden)]
#[macro_export]
macro_rules! with_channels_cases {
    ($then:ident) => {
        $then! {
            (pair: &mut Pair<'_>)
            "hello" => pair.hello(),
            "first-message" => pair.first_message(),
            "sizes" => pair.sizes(),
            "ordered-loss" => pair.under_loss(Settings::RELIABLE),
            "unordered-loss" => pair.under_loss(Settings { ordered: false, ..Settings::RELIABLE }),
            "partial-loss" => pair.under_loss(Settings::UNRELIABLE),
            "negotiated" => pair.negotiated(),
            "many-channels" => pair.many_channels(),
            "close-reuse" => pair.close_and_reuse(),
            "bulk" => pair.bulk(),
            "trickle" => pair.signalled(CandidateStyle::Trickle),
            "no-trickle" => pair.signalled(CandidateStyle::Embedded),
            "end-null" => pair.signalled(CandidateStyle::EndWithNull),
            "end-empty" => pair.signalled(CandidateStyle::EndWithEmpty),
            "mdns" => pair.mdns(),
            "ice-restart" => pair.ice_restart(),
            "glare" => pair.glare(),
            "idle" => pair.idle(),
            "vanish" => pair.vanish(),
        }
    };
}

with_channels_cases!(define_cases);

/// The shared clock makes time-outs quick, and independent of load. `bulk` measures real time, and
/// `hello` shows what works with nothing but the stacks themselves.
pub(crate) fn is_clocked(case: &str) -> bool {
    !["hello", "bulk"].contains(&case)
}

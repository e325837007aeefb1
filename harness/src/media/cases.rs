//! The table of cases.

use super::call::Call;
use crate::engine::MediaKind::{Audio, Video};
use crate::engine::VideoCodec::{Av1, H264, Vp8, Vp9};
use crate::lab::define_cases;

define_cases! {
    (call: &mut Call<'_>)
    "opus" => call.plain(&[Audio], Vp8),
    "vp8" => call.plain(&[Video], Vp8),
    "vp9" => call.plain(&[Video], Vp9),
    "h264" => call.plain(&[Video], H264),
    "av1" => call.plain(&[Video], Av1),
    "both-ways" => call.both_ways(3),
    "add-track" => call.add_track(),
    "remove-track" => call.remove_track(),
    "replace-track" => call.replace_track(),
    "direction" => call.change_direction(),
    "glare" => call.glare(),
    "ice-restart" => call.ice_restart(),
    "key-frame" => call.key_frame(),
    "loss" => call.under_loss(),
    "simulcast" => call.simulcast(),
    "minute" => call.both_ways(60),
}

//! The user's services: their order, their readiness, and what can be done to them.

mod services;

pub(crate) use self::services::{Services, routes};

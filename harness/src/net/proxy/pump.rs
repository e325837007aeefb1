//! Carries one direction of a connection: holds each burst for the link's delay, and delivers it in its turn.

use std::collections::VecDeque;
use std::future::pending;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::http::{RequestKey, Seen};
use super::open_connection::OpenConnection;
use super::route::Direction;

/// The most that may be on its way in one direction. The sender then has to wait, as for a full TCP window.
pub(super) const WINDOW: usize = 1 << 20;

/// All that was sent in one instant, however the sender's writes were timed.
#[derive(Default)]
struct Burst {
    sent: Duration,
    due: Duration,
    bytes: Vec<u8>,
    ends_it: bool,
}

/// The bursts that are on their way. Those that are left when the connection ends are lost.
struct OnTheWay<'a>(&'a OpenConnection, Direction, VecDeque<Burst>);

impl Drop for OnTheWay<'_> {
    fn drop(&mut self) {
        let Self(connection, direction, bursts) = self;
        bursts.iter().for_each(|burst| {
            connection.record(*direction, &burst.bytes, burst.sent, Some(connection.cause_of_loss()))
        });
    }
}

impl OpenConnection {
    fn cause_of_loss(&self) -> String {
        let step = self.link.state().open.get(&self.number).and_then(|open| open.damaged_by.clone());
        step.unwrap_or("the receiver had closed the connection".into())
    }

    pub async fn pump(&self, direction: Direction, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) {
        let mut on_the_way = OnTheWay(self, direction, VecDeque::new());
        let (queue, mut bytes) = (&mut on_the_way.2, Vec::with_capacity(64 << 10));
        loop {
            let queued: usize = queue.iter().map(|burst| burst.bytes.len()).sum();
            let may_read = queued < WINDOW && queue.back().is_none_or(|last| !last.ends_it);
            let turn = async {
                let Some(first) = queue.front() else { return pending().await };
                let request = RequestKey::of(&first.bytes).filter(|_| direction == Direction::Up);
                let key = request.unwrap_or(self.exchange().key);
                self.link.take_turn(&self.route, direction, first.due, key, self.number).await;
            };
            let ends_it = tokio::select! {
                biased;
                () = turn => {
                    if !self.deliver(direction, queue.pop_front().unwrap_or_default(), &mut to).await {
                        return;
                    }
                    continue;
                }
                () = self.refused.notified(), if may_read && direction == Direction::Down => {
                    let status = hyper::StatusCode::from_u16(self.exchange().refusal).unwrap_or_default();
                    bytes.extend(format!("HTTP/1.1 {status}\r\nContent-Length: 0\r\nConnection: close\r\n\r\n").bytes());
                    true
                }
                read = from.read_buf(&mut bytes), if may_read => !matches!(read, Ok(1..)),
            };
            let due = self.link.arrival(&self.route, self.number);
            if queue.back().is_none_or(|last| last.due < due) {
                queue.push_back(Burst { sent: self.link.0.network.clock.now(), due, ..Burst::default() });
            }
            if let Some(last) = queue.back_mut() {
                last.bytes.append(&mut bytes);
                last.ends_it = ends_it;
            }
        }
    }

    /// Returns whether more can follow.
    async fn deliver(&self, direction: Direction, burst: Burst, to: &mut (impl AsyncWrite + Unpin)) -> bool {
        let (Self { link, number, route, .. }, Burst { bytes, ends_it, sent, .. }) = (self, burst);
        let is_silent = self.damage.borrow().silent[direction as usize];
        let seen = self.observe(direction, &bytes, is_silent);
        let what = format!("{} bytes {} {}", bytes.len(), ["to", "from"][direction as usize], route.service);
        if is_silent {
            self.record(direction, &bytes, sent, Some(self.cause_of_loss()));
            link.note_unless_recorded(format!(
                "#{number} dropped {what}{}",
                if ends_it { ", and a close" } else { "" }
            ));
            link.state()
                .open
                .entry(*number)
                .and_modify(|open| open.is_abandoned |= ends_it && direction == Direction::Up);
            link.note_silence();
            return !ends_it;
        }
        if let Some(status) = link.refusal(route).filter(|_| seen == Some(Seen::Request { hot_reload: false })) {
            self.record(direction, &bytes, sent, Some(format!("it was refused with {status}")));
            self.exchange().refusal = status;
            self.refused.notify_one();
            return false;
        }
        link.0.network.sandbox.journal().detail(&link.0.name, format!("#{number} carried {what}"));
        let has_failed = to.write_all(&bytes).await.is_err() || to.flush().await.is_err();
        self.record(direction, &bytes, sent, has_failed.then(|| self.cause_of_loss()));
        let is_over = has_failed || ends_it;
        if is_over {
            let _ = to.shutdown().await;
        }
        if !bytes.is_empty() {
            link.count_burst(route, *number);
        }
        !is_over
    }
}

//! What a target is seen to have in hand, which its signal could cut. Pure: time is an argument.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::model::{Exchange, SocketId};

/// Time for a process to act on a signal from above, or to exit after its last connection.
pub const REACTION_TIME: Duration = Duration::from_millis(200);
/// An answer that has paused for this long looks finished.
const ANSWER_PAUSE: Duration = Duration::from_secs(1);

/// Open connections, with their byte counts where the kernel has them.
pub type Open = BTreeMap<SocketId, Option<Exchange>>;

/// The state of a target's work.
#[derive(Debug, Default)]
pub enum Work {
    /// Its sockets have not been read.
    #[default]
    Unknown,
    /// It shows that it has had a signal already.
    AlreadyStopping,
    /// The connections that it had at the first read, and still has.
    Connections { first: Open, idle_until: Duration },
    /// It has answered its signal with an `exec`, as uWSGI does to reload, and ran on at this time.
    Reloaded(Duration),
    /// From this time on a signal cuts nothing.
    DoneAt(Duration),
}

impl Work {
    /// For a target with these connections. An idle one counts until `idle_until`.
    pub fn of_connections(first: Open, idle_until: Duration) -> Self {
        if first.is_empty() {
            Self::DoneAt(Duration::ZERO)
        } else {
            Self::Connections { first, idle_until }
        }
    }

    /// When it was last seen to have reloaded, if it has.
    pub fn reloaded(&self) -> Option<Duration> {
        match self {
            Self::Reloaded(time) => Some(*time),
            _ => None,
        }
    }

    /// Takes in the connections that are open now.
    pub fn update(&mut self, open: &Open, now: Duration) {
        let Self::Connections { first, idle_until } = self else {
            return;
        };
        first.retain(|id, _| open.contains_key(id));
        let has_request = first.iter().any(|(id, &then)| is_in_flight(then, open[id]));
        if first.is_empty() {
            *self = Self::DoneAt(now + REACTION_TIME);
        } else if now >= *idle_until && !has_request {
            *self = Self::DoneAt(now);
        }
    }
}

/// Whether the request of the first read still waits for its answer, or is getting it.
fn is_in_flight(then: Option<Exchange>, now: Option<Exchange>) -> bool {
    let Some((then, now)) = then.zip(now) else {
        return true;
    };
    if now.bytes_sent == then.bytes_sent {
        then.awaits_answer()
    } else {
        now.bytes_received == then.bytes_received && now.since_sent < ANSWER_PAUSE
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The bytes sent and received, and when each last grew, in milliseconds from the scan.
    type Figures = ((u64, i64), (u64, i64));

    /// When the signal is let go, for one connection and a timeout of 90 s.
    fn released_at(connection: impl Fn(i64) -> Option<Figures>) -> Option<i64> {
        let open = |now: i64| {
            Open::from_iter(connection(now).map(
                |((bytes_sent, sent_at), (bytes_received, received_at))| {
                    let since = |time: i64| Duration::from_millis((now - time) as u64);
                    (
                        1,
                        Some(Exchange {
                            is_reset: false,
                            bytes_sent,
                            bytes_received,
                            since_sent: since(sent_at),
                            since_received: since(received_at),
                        }),
                    )
                },
            ))
        };
        let mut work = Work::of_connections(open(0), Duration::from_secs(9));
        (0..90_000).step_by(100).find(|&now| {
            let time = Duration::from_millis(now as u64);
            work.update(&open(now), time);
            matches!(work, Work::DoneAt(done) if done <= time)
        })
    }

    #[test]
    fn a_request_holds_the_signal_to_its_end_and_an_idle_connection_for_a_tenth() {
        let (idle, asked) = (((500, -40), (80, -50)), ((0, -50), (80, -50)));
        assert_eq!(released_at(|_| None), Some(0));
        assert_eq!(released_at(|_| Some(idle)), Some(9000));
        assert_eq!(released_at(|_| Some(asked)), None);
        assert_eq!(
            released_at(|now| (now < 30_000).then_some(asked)),
            Some(30_200)
        );
        let answered = ((500, 30_000), (80, -50));
        assert_eq!(
            released_at(|now| Some(if now < 30_000 { asked } else { answered })),
            Some(31_000)
        );
        let download =
            |now: i64| Some(((500 + now.min(40_000) as u64, now.min(40_000)), (80, -50)));
        assert_eq!(released_at(download), Some(41_000));
        let one_request_after_another =
            |now: i64| Some(((500 + now as u64, now - 20), (80 + now as u64, now)));
        assert_eq!(released_at(one_request_after_another), Some(9000));
    }
}

use super::*;
use crate::model::SocketState::{Closed, Established, HalfClosed, TimeWait};

/// A sighting: its time, what it is, the bytes sent and received, and when each last grew.
type Sighting = (i64, &'static str, (u64, i64), (u64, i64));

const END: Duration = Duration::from_secs(1);

fn socket(&(at, kind, (bytes_sent, sent_at), (bytes_received, received_at)): &Sighting) -> Socket {
    let since = |time: i64| Duration::from_millis((at - time) as u64);
    let exchange = Exchange {
        is_reset: kind == "closed" && bytes_sent + bytes_received == 0,
        bytes_sent,
        bytes_received,
        since_sent: since(sent_at),
        since_received: since(received_at),
    };
    Socket {
        id: 0,
        cookie: if kind == "new remains" { 2 } else { 1 },
        state: match kind {
            "open" | "unreadable" => Established,
            "half closed" => HalfClosed,
            "remains" | "new remains" => TimeWait,
            _ => Closed,
        },
        local: ([127, 0, 0, if kind == "elsewhere" { 2 } else { 1 }], 80).into(),
        remote: ([127, 0, 0, 1], 40_000).into(),
        user: None,
        exchange: (!["unreadable", "remains", "new remains"].contains(&kind)).then_some(exchange),
    }
}

/// The sightings at 0 are the first list, those that are "closed" are events, and any other is the last list.
fn ledger(sightings: &[Sighting]) -> Ledger {
    let (first, later) = sightings.split_at(sightings.partition_point(|it| it.0 == 0));
    let first = Vec::from_iter(first.iter().map(socket));
    let mut ledger = Ledger::new([([127, 0, 0, 1], 80).into()].into(), &first);
    for sighting in later {
        let at = Duration::from_millis(sighting.0 as u64);
        match sighting.1 {
            "closed" | "elsewhere" => ledger.close(&socket(sighting), at),
            _ => ledger.end(&[socket(sighting)], at),
        }
    }
    ledger
}

/// The requests that were cut and those that came late, or `None` if gstop would not tell.
fn count(sightings: &[Sighting]) -> Option<(usize, usize)> {
    let requests = ledger(sightings).total(END);
    requests.dropped().map(|_| (requests.cut, requests.late))
}

#[test]
fn a_request_is_dropped_if_its_connection_closes_with_the_client_last() {
    let (asked, idle) = (
        (0, "open", (500, -90), (80, -50)),
        (0, "open", (500, -40), (80, -50)),
    );
    let closed = |sent, received| (900, "closed", sent, received);
    let lost = closed((500, -90), (80, -50));
    let (with_fin, remains) = (
        closed((500, -90), (81, -50)),
        (950, "remains", (0, 0), (0, 0)),
    );
    let (fine, cut, late) = (Some((0, 0)), Some((1, 0)), Some((0, 1)));
    for (case, sightings, expected) in [
        ("lost", vec![asked, lost], cut),
        (
            "seen to close twice",
            vec![asked, (800, "closing", (500, -90), (80, -50)), lost],
            cut,
        ),
        (
            "an upload that went on",
            vec![asked, closed((500, -90), (9000, 850))],
            cut,
        ),
        (
            "opened between the list and the signal",
            vec![(3, "closed", (0, -50), (80, -50))],
            cut,
        ),
        (
            "never accepted",
            vec![(0, "open", (0, -5), (80, -5)), closed((0, -5), (0, -5))],
            cut,
        ),
        (
            "on an idle connection",
            vec![idle, closed((500, -40), (161, 300))],
            late,
        ),
        (
            "after an answer",
            vec![asked, closed((700, 200), (400, 300))],
            late,
        ),
        (
            "a short one after an answer",
            vec![asked, closed((700, 200), (161, 300)), remains],
            late,
        ),
        (
            "an HTTP/2 client's farewell",
            vec![asked, closed((700, 200), (161, 300))],
            None,
        ),
        (
            "on a new connection",
            vec![closed((0, 300), (80, 300))],
            late,
        ),
        ("answered", vec![asked, closed((596, 800), (81, -50))], fine),
        (
            "late and answered",
            vec![idle, closed((700, 400), (161, 300))],
            fine,
        ),
        ("idle", vec![idle, closed((500, -40), (81, -50))], fine),
        (
            "idle and reset",
            vec![idle, closed((0, -40), (0, -50))],
            None,
        ),
        (
            "the client's TLS alert",
            vec![idle, closed((500, -40), (105, 300))],
            fine,
        ),
        (
            "busy to the last tick",
            vec![idle, closed((700, 300), (161, 300))],
            None,
        ),
        (
            "lost, and the client closed too",
            vec![asked, with_fin, remains],
            cut,
        ),
        ("never used", vec![closed((0, 300), (1, 300))], fine),
        (
            "half closed, and unanswered",
            vec![(0, "half closed", (500, -90), (81, -50)), with_fin],
            None,
        ),
        (
            "half closed, and answered",
            vec![
                (0, "half closed", (500, -90), (81, -50)),
                closed((700, 800), (81, -50)),
            ],
            fine,
        ),
        ("the client closed first", vec![asked, with_fin], None),
        (
            "closed earlier",
            vec![(0, "closing", (500, -90), (81, -50)), lost],
            fine,
        ),
        (
            "another service's",
            vec![(3, "elsewhere", (0, -50), (80, -50))],
            fine,
        ),
        (
            "only GOAWAY and an alert",
            vec![asked, closed((595, 900), (81, -50))],
            None,
        ),
        (
            "something while it looked idle",
            vec![idle, closed((900, 900), (81, -50))],
            None,
        ),
        (
            "something, then a reset",
            vec![asked, closed((0, 800), (0, -50))],
            None,
        ),
        (
            "reset, and never listed",
            vec![(3, "closed", (0, -5), (0, -5))],
            None,
        ),
        (
            "an old kernel",
            vec![(0, "unreadable", (0, 0), (0, 0))],
            None,
        ),
    ] {
        assert_eq!(count(&sightings), expected, "{case}");
    }
}

#[test]
fn a_close_event_is_awaited_unless_the_last_list_settles_the_connection() {
    let sighting = |at, kind| (at, kind, (0, -50), (80, -50));
    for (first, last, is_awaited, dropped) in [
        (Some("open"), None, true, 1),
        (Some("open"), Some("remains"), true, 1),
        (Some("open"), Some("closing"), false, 1),
        (Some("open"), Some("open"), false, 0),
        (None, Some("new remains"), true, 1),
        (Some("remains"), Some("remains"), false, 0),
    ] {
        let lists = [
            first.map(|it| sighting(0, it)),
            last.map(|it| sighting(800, it)),
        ];
        let mut ledger = ledger(&Vec::from_iter(lists.into_iter().flatten()));
        let case = format!("{first:?} {last:?}");
        assert_eq!(ledger.is_event_pending(), is_awaited, "{case}");
        assert_eq!(ledger.total(END).is_blind, is_awaited, "{case}");
        ledger.close(&socket(&sighting(900, "closed")), END);
        assert_eq!(ledger.total(END).dropped(), Some(dropped), "{case}");
    }
}

#[test]
fn a_connection_that_closes_as_the_first_list_is_made_is_not_counted() {
    let asked = (0, "open", (0, -50), (80, -50));
    let mut ledger = ledger(&[asked]);
    ledger.close(&socket(&asked), Duration::ZERO);
    ledger.end(&[socket(&(800, "remains", (0, 0), (0, 0)))], END);
    assert_eq!(ledger.total(END).dropped(), Some(0));
}

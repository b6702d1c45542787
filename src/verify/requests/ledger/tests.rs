use std::net::{IpAddr, Ipv4Addr};

use super::*;

/// A sighting: its time, its state, the bytes sent and received, and when each last grew.
type Sighting = (i64, &'static str, (u64, i64), (u64, i64));

/// The requests that were cut and those that came late, or `None` if gstop would not tell.
fn count(sightings: &[Sighting]) -> Option<(usize, usize)> {
    let local = SocketAddr::from(([127, 0, 0, 1], 80));
    let mut ledger = Ledger::new([local].into());
    for &(at, state, (bytes_sent, sent_at), (bytes_received, received_at)) in sightings {
        let since = |time: i64| Duration::from_millis((at - time) as u64);
        let exchange = Exchange {
            is_reset: state == "closed" && bytes_sent + bytes_received == 0,
            bytes_sent,
            bytes_received,
            since_sent: since(sent_at),
            since_received: since(received_at),
        };
        let connection = Connection {
            cookie: 1,
            id: 0,
            local: if state == "elsewhere" {
                ([127, 0, 0, 2], 80).into()
            } else {
                local
            },
            client_port: 40000,
            is_established: ["open", "unreadable"].contains(&state),
            is_closed: ["closing", "closed", "elsewhere"].contains(&state),
            exchange: (state != "unreadable").then_some(exchange),
        };
        match state {
            _ if at == 0 => ledger.begin(&connection, since(0)),
            "closed" | "elsewhere" => ledger.close(&connection, since(0)),
            _ => ledger.listed(&connection, since(0)),
        }
    }
    ledger
        .requests
        .dropped()
        .map(|_| (ledger.requests.cut, ledger.requests.late))
}

#[test]
fn a_request_is_dropped_if_its_connection_closes_with_the_client_last() {
    let (asked, idle) = (
        (0, "open", (500, -90), (80, -50)),
        (0, "open", (500, -40), (80, -50)),
    );
    let closed = |sent, received| (900, "closed", sent, received);
    let lost = closed((500, -90), (81, -50));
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
            "closed before the first list",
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
            vec![asked, closed((700, 200), (161, 300))],
            late,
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
            "idle, and closed before the first list",
            vec![(3, "closed", (500, -40), (80, -50))],
            fine,
        ),
        ("never used", vec![closed((0, 300), (1, 300))], fine),
        (
            "abandoned earlier",
            vec![(0, "half closed", (500, -90), (81, -50)), lost],
            fine,
        ),
        (
            "abandoned meanwhile",
            vec![asked, (500, "half closed", (500, -90), (81, -50)), lost],
            fine,
        ),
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
            "reset before the first list",
            vec![(3, "closed", (0, -5), (0, -5))],
            None,
        ),
        (
            "something before the first list",
            vec![(30, "closed", (900, 15), (80, -50))],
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

const OPEN: Connection = Connection {
    cookie: 1,
    id: 0,
    local: SocketAddr::new(IpAddr::V4(Ipv4Addr::LOCALHOST), 80),
    client_port: 40000,
    is_established: true,
    is_closed: false,
    exchange: Some(Exchange {
        is_reset: false,
        bytes_sent: 0,
        bytes_received: 80,
        since_sent: TICK,
        since_received: TICK,
    }),
};
const CLOSED: Connection = Connection {
    is_established: false,
    is_closed: true,
    ..OPEN
};
const CLOSED_WITHOUT_COUNTS: Connection = Connection {
    exchange: None,
    ..CLOSED
};

/// A ledger that has had its first list at `began`, and its last a second after the signal.
fn after_lists(first: &[Connection], began: Duration, last: &[Connection]) -> Ledger {
    let (mut ledger, ended) = (Ledger::new([OPEN.local].into()), Duration::from_secs(1));
    for connection in first {
        ledger.begin(connection, began);
    }
    for connection in last {
        ledger.listed(connection, ended);
    }
    ledger.end(last);
    ledger
}

#[test]
fn word_of_a_closed_connection_is_awaited_though_it_is_still_listed() {
    for (case, last, is_awaited) in [
        ("gone", vec![], true),
        ("closed, with no counts", vec![CLOSED_WITHOUT_COUNTS], true),
        ("closed, and counted from the list", vec![CLOSED], false),
        ("held open by another process", vec![OPEN], false),
    ] {
        let mut ledger = after_lists(&[OPEN], Duration::ZERO, &last);
        assert_eq!(ledger.awaits_closing(), is_awaited, "{case}");
        ledger.close(&CLOSED, TICK);
        assert!(!ledger.awaits_closing(), "{case}");
        assert_eq!(ledger.requests.dropped(), Some(1), "{case}");
    }
}

#[test]
fn word_is_awaited_of_a_connection_that_came_and_closed_between_the_lists() {
    let remains = Connection {
        cookie: 2,
        ..CLOSED_WITHOUT_COUNTS
    };
    let elsewhere = Connection {
        local: ([127, 0, 0, 2], 80).into(),
        ..remains
    };
    assert!(!after_lists(&[remains], Duration::ZERO, &[remains]).awaits_closing());
    assert!(!after_lists(&[], Duration::ZERO, &[elsewhere]).awaits_closing());

    let mut ledger = after_lists(&[], Duration::ZERO, &[remains]);
    ledger.close(
        &Connection {
            client_port: 40001,
            ..CLOSED
        },
        TICK,
    );
    assert!(ledger.awaits_closing());
    ledger.close(&CLOSED, TICK);
    assert!(!ledger.awaits_closing());
}

#[test]
fn only_a_late_first_list_may_have_missed_a_close() {
    for (first, began, expected) in [
        (CLOSED_WITHOUT_COUNTS, TICK, true),
        (CLOSED_WITHOUT_COUNTS, Duration::ZERO, false),
        (OPEN, TICK, false),
    ] {
        assert_eq!(after_lists(&[first], began, &[]).may_have_missed, expected);
    }
}

use super::*;
use crate::model::StopSignals;
use crate::plan::{Match, Role, Target};
use crate::stop::work::Work;
use crate::testing::{Host, identity};

const TERM: Action = Action::Ask(Signal::SIGTERM);
const QUIT: Action = Action::Ask(Signal::SIGQUIT);
const POLICY: Policy = Policy {
    polite: Polite::Usual,
    timeout: Duration::from_secs(90),
    interval: Duration::from_secs(1),
    may_kill: true,
    dump_requested: false,
};
const NGINX: StopSignals = StopSignals {
    first: Signal::SIGQUIT,
    last_call: Signal::SIGTERM,
};
const MAX_STEPS: usize = 1000;
const NEVER: u64 = u64::MAX / 4;

/// A process in virtual time, in milliseconds. It exits at `exits_at`, or `drain` after it is
/// asked.
#[derive(Clone, Copy, Debug)]
struct Fake {
    parent: Option<i32>,
    drain: u64,
    exits_at: u64,
    /// When its connections have closed.
    idle_at: u64,
    signals: StopSignals,
    survives_kill: bool,
    line: &'static str,
    is_launched: bool,
    /// A bit for each signal that it catches. `None` as on macOS.
    caught: Option<u64>,
    is_stopping: bool,
    writer: Option<i32>,
}

const HUNG: Fake = Fake {
    parent: None,
    drain: NEVER,
    exits_at: NEVER,
    idle_at: 0,
    signals: StopSignals::USUAL,
    survives_kill: false,
    line: "app",
    is_launched: false,
    caught: Some(0),
    is_stopping: false,
    writer: None,
};
const MEMBER: Fake = Fake {
    parent: Some(0),
    drain: 10,
    ..HUNG
};

/// A schedule with a target for each process, whose PID is its index.
fn schedule_of(policy: Policy, fakes: &[Fake]) -> Schedule {
    let (mut host, mut schedule) = (Host::new(), Schedule::new(&[], policy));
    for (pid, fake) in (0..).zip(fakes) {
        host.add_with(pid, 0, fake.line, |process| {
            (process.stop_signals, process.signals.caught) = (fake.signals, fake.caught)
        });
        let member = |parent| Role::Member {
            root: identity(0),
            parent: identity(parent),
        };
        let target = Target {
            process: host.get(pid).clone(),
            matched_by: Match::Worker,
            role: fake.parent.map_or(Role::Root, member),
            is_launched: fake.is_launched,
            listeners: BTreeSet::new(),
            writers: Vec::from_iter(fake.writer.map(identity)),
        };
        let mut record = Record::new(&target, Duration::ZERO);
        record.holders.insert(target.process.id.pid);
        schedule.records.insert(identity(pid), record);
    }
    schedule
}

/// The actions on each process, with their times.
fn simulate(policy: Policy, fakes: &[Fake]) -> Vec<Vec<(u64, Action)>> {
    let (mut schedule, mut fakes, mut now) = (schedule_of(policy, fakes), fakes.to_vec(), 0);
    let index = |record: &Record| record.target.process.id.pid.as_raw() as usize;
    let mut log = vec![Vec::new(); fakes.len()];
    for _ in 0..MAX_STEPS {
        let time = Duration::from_millis(now);
        let gone = (0..).zip(&fakes).filter(|(_, fake)| fake.exits_at <= now);
        let gone = gone.map(|(pid, _)| identity(pid)).collect();
        let mut actions = schedule.conclude(&gone, &BTreeSet::new(), time);
        for record in schedule.needing_observation(time) {
            record.work = match fakes[index(record)] {
                Fake {
                    is_stopping: true, ..
                } => Work::AlreadyStopping,
                Fake { idle_at, .. } => Work::DoneAt(Duration::from_millis(idle_at)),
            };
        }
        actions.extend(schedule.step(time));
        for (id, action) in actions {
            let fake = &mut fakes[id.pid.as_raw() as usize];
            match action {
                Action::Ask(_) => fake.exits_at = fake.exits_at.min(now + fake.drain),
                Action::Kill if !fake.survives_kill => fake.exits_at = now + 1,
                _ => {}
            }
            log[id.pid.as_raw() as usize].push((now, action));
        }
        let Some(next) = schedule.next_step(time) else {
            return log;
        };
        assert!(next <= time + policy.interval);
        let exits = schedule
            .waiting()
            .map(|record| fakes[index(record)].exits_at);
        now = exits.fold(next.as_micros().div_ceil(1000) as u64, u64::min);
    }
    panic!("the stop never ends")
}

fn exited(at: u64) -> (u64, Action) {
    (
        at,
        Action::Conclude(Fate::Exited {
            after: Duration::from_millis(at),
        }),
    )
}

#[test]
fn a_hung_service_has_notice_then_sigkill_then_five_seconds() {
    let log = simulate(
        POLICY,
        &[Fake {
            survives_kill: true,
            ..HUNG
        }],
    );
    let survived = Action::Conclude(Fate::SurvivedKill);
    assert_eq!(
        log[0],
        [
            (0, TERM),
            (88_000, Action::GiveNotice),
            (90_000, Action::Kill),
            (95_000, survived)
        ]
    );
    let log = simulate(
        Policy {
            timeout: Duration::from_secs(3),
            ..POLICY
        },
        &[HUNG],
    );
    let killed = Action::Conclude(Fate::Killed {
        after: Duration::from_millis(3001),
    });
    assert_eq!(
        log[0][1..],
        [
            (1500, Action::GiveNotice),
            (3000, Action::Kill),
            (3001, killed)
        ]
    );
}

#[test]
fn a_member_is_asked_once_those_above_it_have_gone_and_its_connections_have_closed() {
    let fakes = [
        Fake {
            drain: 55_000,
            ..HUNG
        },
        Fake {
            exits_at: 2000,
            ..MEMBER
        },
        MEMBER,
        Fake {
            idle_at: 60_000,
            ..MEMBER
        },
        Fake {
            idle_at: NEVER,
            ..MEMBER
        },
        Fake {
            parent: Some(1),
            ..MEMBER
        },
        Fake {
            parent: Some(3),
            ..MEMBER
        },
    ];
    let log = simulate(POLICY, &fakes);
    assert_eq!(log[0], [(0, TERM), exited(55_000)]);
    assert_eq!(log[1], [exited(2000)]);
    for (index, asked) in [
        (2, 55_200),
        (3, 60_000),
        (4, 81_000),
        (5, 55_200),
        (6, 60_210),
    ] {
        assert_eq!(log[index], [(asked, TERM), exited(asked + 10)]);
    }
}

#[test]
fn a_server_gets_its_own_two_signals_unless_one_is_given() {
    let nginx = Fake {
        signals: NGINX,
        ..HUNG
    };
    let log = simulate(
        POLICY,
        &[
            nginx,
            Fake {
                parent: Some(0),
                ..nginx
            },
        ],
    );
    assert_eq!(
        (&log[0][..2], log[1][0]),
        (&[(0, QUIT), (81_000, TERM)][..], (81_000, TERM))
    );
    let log = simulate(
        Policy {
            polite: Polite::Given(Signal::SIGQUIT),
            ..POLICY
        },
        &[nginx],
    );
    assert_eq!(log[0][..2], [(0, QUIT), (88_000, Action::GiveNotice)]);
}

#[test]
fn where_no_sigkill_follows_there_is_no_last_call_and_notice_only_for_a_dump() {
    let timed_out = (90_000, Action::Conclude(Fate::TimedOut));
    let log = simulate(
        Policy {
            may_kill: false,
            ..POLICY
        },
        &[
            Fake {
                signals: NGINX,
                ..HUNG
            },
            MEMBER,
        ],
    );
    assert_eq!(log, [vec![(0, QUIT), timed_out], vec![timed_out]]);
    let log = simulate(
        Policy {
            polite: Polite::Nothing,
            dump_requested: true,
            ..POLICY
        },
        &[HUNG],
    );
    assert_eq!(log[0], [(88_000, Action::GiveNotice), timed_out]);
}

#[test]
fn sigkill_as_the_polite_signal_is_a_kill() {
    let log = simulate(
        Policy {
            polite: Polite::Given(Signal::SIGKILL),
            ..POLICY
        },
        &[HUNG, MEMBER],
    );
    assert_eq!(
        (log[0][0], log[1][0]),
        ((0, Action::Kill), (1, Action::Kill))
    );
}

#[test]
fn masters_are_killed_before_their_workers() {
    let policy = Policy {
        timeout: Duration::ZERO,
        ..POLICY
    };
    let mut schedule = schedule_of(
        policy,
        &[
            Fake {
                parent: Some(1),
                ..HUNG
            },
            HUNG,
        ],
    );
    schedule
        .records
        .get_mut(&identity(1))
        .unwrap()
        .holders
        .clear();
    assert_eq!(schedule.step(Duration::ZERO), [(identity(1), TERM)]);
    let actions = schedule.step(Duration::ZERO);
    assert_eq!(
        actions,
        [
            (identity(0), TERM),
            (identity(1), Action::Kill),
            (identity(0), Action::Kill)
        ]
    );
}

#[test]
fn the_members_of_a_root_that_may_not_be_signalled_are_left_alone() {
    let mut schedule = schedule_of(
        POLICY,
        &[
            HUNG,
            MEMBER,
            Fake {
                parent: Some(1),
                ..HUNG
            },
            HUNG,
        ],
    );
    let actions = schedule.conclude(&[].into(), &[identity(0)].into(), Duration::ZERO);
    assert_eq!(
        actions,
        [0, 1, 2].map(|pid| (identity(pid), Action::Conclude(Fate::Denied)))
    );
}

#[test]
fn over_random_timings_no_signal_is_early_or_repeated_and_nothing_is_killed_unasked() {
    let mut kills = 0;
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let timeout = random.u64(0..4) * random.u64(0..300) * 10;
        let policy = Policy {
            polite: if random.u8(..5) > 0 {
                Polite::Usual
            } else {
                Polite::Nothing
            },
            timeout: Duration::from_millis(timeout),
            interval: Duration::from_millis(random.u64(50..5000)),
            may_kill: random.u8(..5) > 0,
            dump_requested: random.bool(),
        };
        let fakes = (0..random.i32(1..7))
            .map(|pid| Fake {
                parent: (pid > 0 && random.u8(..4) > 0).then(|| random.i32(0..pid)),
                drain: random.u64(1..6000),
                exits_at: random.u64(1..30_000),
                idle_at: random.u64(0..2) * random.u64(0..6000),
                signals: StopSignals::USUAL,
                survives_kill: random.u8(..10) == 0,
                ..HUNG
            })
            .collect::<Vec<_>>();
        let logs = simulate(policy, &fakes);
        let will_kill = policy.may_kill && policy.polite == Polite::Usual;
        for (fake, log) in fakes.iter().zip(&logs) {
            let times = |wanted| {
                log.iter()
                    .filter(|(_, action)| *action == wanted)
                    .map(|&(time, _)| time)
                    .collect::<Vec<_>>()
            };
            let (asked, killed) = (times(TERM), times(Action::Kill));
            let context = format!("seed {seed}: {fake:?} {log:?}");
            assert!(
                asked.len() <= usize::from(policy.polite == Polite::Usual)
                    && asked.len() >= killed.len(),
                "{context}"
            );

            let above = std::iter::successors(fake.parent, |&pid| fakes[pid as usize].parent);
            let turn = above
                .map(|pid| logs[pid as usize].last().unwrap().0 + 200)
                .fold(fake.idle_at, u64::max);
            let expected = if will_kill {
                turn.min(timeout * 9 / 10)
            } else {
                turn
            };
            assert!(asked.iter().all(|&time| time == expected), "{context}");

            let own_exit = asked
                .first()
                .map_or(fake.exits_at, |asked| fake.exits_at.min(asked + fake.drain));
            assert_eq!(
                killed,
                Vec::from_iter((will_kill && own_exit > timeout).then_some(timeout)),
                "{context}"
            );
            assert!(
                matches!(log.last(), Some((_, Action::Conclude(_)))),
                "{context}"
            );
            kills += killed.len();
        }
    }
    assert!(kills > 1000);
}

#[test]
fn connections_matter_only_to_a_polite_signal_before_the_last_call() {
    let busy = Fake {
        idle_at: 85_000,
        ..HUNG
    };
    for (polite, may_kill, first) in [
        (Polite::Usual, true, (81_000, TERM)),
        (Polite::Usual, false, (85_000, TERM)),
        (Polite::Given(Signal::SIGKILL), true, (0, Action::Kill)),
    ] {
        assert_eq!(
            simulate(
                Policy {
                    polite,
                    may_kill,
                    ..POLICY
                },
                &[busy]
            )[0][0],
            first
        );
    }
}

const CATCHES_TERM: Option<u64> = Some(1 << 14);
const SCRIPT: Fake = Fake {
    line: "bash|start.sh",
    drain: 1000,
    ..HUNG
};
const LAUNCHED: Fake = Fake {
    is_launched: true,
    drain: 5000,
    ..MEMBER
};

fn first_asked(fakes: &[Fake]) -> Vec<u64> {
    let logs = simulate(POLICY, fakes).into_iter();
    Vec::from_iter(logs.map(|log| log.iter().find(|(_, action)| *action == TERM).unwrap().0))
}

#[test]
fn the_first_row_that_fits_says_when_a_launched_program_is_asked() {
    for (script_catches, line, caught, is_stopping, expected) in [
        (Some(0), "node|app.js", CATCHES_TERM, true, 81_000),
        (Some(0), "node|app.js", CATCHES_TERM, false, 1200),
        (CATCHES_TERM, "java|Main", CATCHES_TERM, false, 1200),
        (CATCHES_TERM, "sleep", Some(0), false, 1200),
        (CATCHES_TERM, "sh|inner.sh", Some(1 << 16), false, 1200),
        (CATCHES_TERM, "sh|inner.sh", CATCHES_TERM, false, 10_000),
        (CATCHES_TERM, "python|job.py", Some(1 << 1), false, 10_000),
        (None, "sleep", None, false, 10_000),
    ] {
        let script = Fake {
            caught: script_catches,
            ..SCRIPT
        };
        let program = Fake {
            line,
            caught,
            is_stopping,
            ..LAUNCHED
        };
        assert_eq!(
            first_asked(&[script, program]),
            [0, expected],
            "{program:?}"
        );
    }
    assert_eq!(
        first_asked(&[
            Fake {
                drain: NEVER,
                ..SCRIPT
            },
            LAUNCHED
        ]),
        [0, 81_000]
    );
}

#[test]
fn launched_programs_take_turns_which_copies_share_and_loggers_stay_out_of() {
    let program = |line| Fake { line, ..LAUNCHED };
    let logger = Fake {
        writer: Some(3),
        ..program("tee")
    };
    let fakes = [
        SCRIPT,
        program("postgres"),
        program("app"),
        program("app"),
        logger,
    ];
    assert_eq!(first_asked(&fakes), [0, 6200, 1200, 1200, 15_200]);

    let worker = Fake {
        parent: Some(2),
        idle_at: 20_000,
        ..MEMBER
    };
    let fakes = [SCRIPT, program("postgres"), program("app"), worker];
    assert_eq!(first_asked(&fakes), [0, 20_010, 1200, 20_000]);
}

#[test]
fn in_any_tree_of_programs_that_exit_when_asked_none_waits_for_the_last_call() {
    for seed in 0..1000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut fakes = vec![SCRIPT];
        fakes.extend((1..7).map(|pid| Fake {
            parent: Some(random.i32(0..pid)),
            line: random.choice(["sh|inner.sh", "app", "db"]).unwrap(),
            is_launched: random.u8(..4) > 0,
            ..LAUNCHED
        }));
        let asked = first_asked(&fakes);
        for (fake, time) in fakes.iter().zip(&asked).skip(1) {
            let parent = fake.parent.unwrap() as usize;
            let parent_exit = asked[parent] + fakes[parent].drain;
            assert!(
                (parent_exit + 200..81_000).contains(time),
                "seed {seed}: {asked:?}"
            );
        }
    }
}

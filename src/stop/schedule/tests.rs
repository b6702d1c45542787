use super::*;
use crate::testing::identity;

const TERM: Action = Action::Ask(Signal::SIGTERM);
const POLICY: Policy = Policy {
    signal: Some(Signal::SIGTERM),
    timeout: Duration::from_secs(90),
    interval: Duration::from_secs(1),
    kill: true,
};
const NEVER: u64 = u64::MAX / 2;

/// A process in virtual time. It exits at `exits_at`, or `drain` after the polite signal; in milliseconds.
#[derive(Clone, Copy, Debug)]
struct Fake {
    role: Role,
    drain: u64,
    exits_at: u64,
    holds_listener: bool,
    survives_kill: bool,
}

fn fake(role: Role, drain: u64) -> Fake {
    Fake {
        role,
        drain,
        exits_at: NEVER,
        holds_listener: false,
        survives_kill: false,
    }
}

fn worker() -> Role {
    Role::Worker {
        master: identity(0),
    }
}

/// The actions on each process, with their times.
fn simulate(policy: Policy, fakes: &[Fake]) -> Vec<Vec<(u64, Action)>> {
    let (mut fakes, mut shutdown, mut now) = (fakes.to_vec(), Shutdown::new(policy), 0);
    for (pid, fake) in (0..).zip(&fakes) {
        shutdown.enrol(identity(pid), 1, fake.role);
        shutdown.enrol(identity(pid), 2, fake.role);
    }
    let mut log = vec![Vec::new(); fakes.len()];
    loop {
        let those = |test: &dyn Fn(&Fake) -> bool| {
            (0..)
                .zip(&fakes)
                .filter(|(_, fake)| test(fake))
                .map(|(pid, _)| identity(pid))
                .collect()
        };
        let seen = Observation {
            gone: those(&|fake| fake.exits_at <= now),
            holding: those(&|fake| fake.holds_listener),
            ..Observation::default()
        };
        for (id, action) in shutdown.step(&seen, Duration::from_millis(now)) {
            let index = id.pid.as_raw() as usize;
            let fake = &mut fakes[index];
            match action {
                Action::Ask(_) => fake.exits_at = fake.exits_at.min(now + fake.drain),
                Action::Kill if !fake.survives_kill => fake.exits_at = now + 1,
                _ => {}
            }
            log[index].push((now, action));
        }
        let Some(next) = shutdown.next_step(Duration::from_millis(now)) else {
            return log;
        };
        assert!(next <= Duration::from_millis(now) + policy.interval);
        let exits = shutdown
            .waiting()
            .map(|id| fakes[id.pid.as_raw() as usize].exits_at);
        now = exits.fold(next.as_micros().div_ceil(1000) as u64, u64::min);
    }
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
            ..fake(Role::Service, NEVER)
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
}

#[test]
fn a_worker_is_asked_only_when_its_master_fails_to_stop_it() {
    let log = simulate(
        POLICY,
        &[
            fake(Role::Service, 1234),
            Fake {
                exits_at: 2000,
                ..fake(worker(), 0)
            },
            Fake {
                holds_listener: true,
                ..fake(worker(), 10)
            },
            fake(worker(), 10),
            fake(Role::Offspring, 10),
        ],
    );
    assert_eq!(log[0], [(0, TERM), exited(1234)]);
    assert_eq!(log[1], [exited(2000)]);
    assert_eq!(log[2], [(1234, TERM), exited(1244)]);
    assert_eq!(log[3], [(45_000, TERM), exited(45_010)]);
    assert_eq!(log[4], [(45_010, TERM), exited(45_020)]);
}

#[test]
fn the_children_of_a_service_that_may_not_be_signalled_are_left_alone() {
    let mut shutdown = Shutdown::new(POLICY);
    for (pid, role) in (0..).zip([Role::Service, worker(), Role::Offspring]) {
        shutdown.enrol(identity(pid), 1, role);
    }
    shutdown.step(&Observation::default(), Duration::ZERO);
    let actions = shutdown.step(
        &Observation {
            denied: [identity(0)].into(),
            ..Observation::default()
        },
        Duration::ZERO,
    );
    assert_eq!(
        actions,
        [0, 1, 2].map(|pid| (identity(pid), Action::Conclude(Fate::Denied)))
    );
}

#[test]
fn over_random_timings_sigkill_is_never_early_and_the_polite_signal_never_repeated() {
    for seed in 0..3000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let timeout = random.u64(0..4) * random.u64(0..3000);
        let policy = Policy {
            signal: (random.u8(..5) > 0).then_some(Signal::SIGTERM),
            timeout: Duration::from_millis(timeout),
            interval: Duration::from_millis(random.u64(50..5000)),
            kill: random.u8(..5) > 0,
        };
        let fakes: Vec<Fake> = (0..random.usize(1..7))
            .map(|index| Fake {
                role: [Role::Service, worker(), Role::Offspring]
                    [if index == 0 { 0 } else { random.usize(..3) }],
                drain: random.u64(0..6000),
                exits_at: random.u64(0..30_000),
                holds_listener: random.bool(),
                survives_kill: random.u8(..10) == 0,
            })
            .collect();
        for (fake, log) in fakes.iter().zip(simulate(policy, &fakes)) {
            let times = |wanted| {
                log.iter()
                    .filter(|(_, action)| *action == wanted)
                    .map(|(time, _)| *time)
                    .collect::<Vec<_>>()
            };
            let (asked, killed) = (times(TERM), times(Action::Kill));
            let context = format!("seed {seed}: {fake:?} {log:?}");
            assert!(
                asked.len() <= usize::from(policy.signal.is_some()),
                "{context}"
            );
            if fake.role == Role::Service && policy.signal.is_some() && fake.exits_at > 0 {
                assert_eq!(asked, [0], "{context}");
            }
            let own_exit = asked
                .first()
                .map_or(fake.exits_at, |asked| fake.exits_at.min(asked + fake.drain));
            assert_eq!(
                killed,
                Vec::from_iter((policy.kill && own_exit > timeout).then_some(timeout)),
                "{context}"
            );
            assert!(
                matches!(log.last(), Some((_, Action::Conclude(_)))),
                "{context}"
            );
        }
    }
}

//! Finds in a thread dump the shutdown hooks that have not finished, and what holds them up.

#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::threads::{self, Thread};
use crate::report::{Activity, Culprit, Hook, Stack, Threads};

const MAX_OWN_FRAMES: usize = 3;
const MAX_LIBRARY_FRAMES: usize = 2;
/// How many different places in the application are shown.
const MAX_PLACES: usize = 3;
/// How far a chain of lock owners is followed.
const MAX_OWNERS: usize = 3;

const PLATFORM: &[&str] = &[
    "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "kotlinx.", "scala.",
];
#[rustfmt::skip]
const LIBRARIES: &[&str] = &[
    "org.springframework.", "org.apache.", "org.eclipse.jetty.", "io.undertow.", "org.xnio.",
    "org.jboss.", "io.netty.", "reactor.", "jakarta.", "io.micrometer.", "io.opentelemetry.",
    "ch.qos.", "com.zaxxer.", "org.hibernate.", "org.postgresql.", "com.mysql.", "com.mongodb.",
    "io.lettuce.", "com.rabbitmq.", "org.quartz.", "io.grpc.", "okhttp3.", "okio.",
];
/// Frames that show that a thread is serving a request.
const REQUEST_FRAMES: &[&str] = &["org.springframework.web.", ".servlet.", "reactor.netty."];
/// Spring's classes that call a bean's destroy method.
const DESTROYERS: &[&str] = &[
    "InitDestroyAnnotationBeanPostProcessor",
    "DisposableBeanAdapter",
];

/// What the dump shows. The working threads are left out where the hooks wait for none of them,
/// unless `shows_all`.
pub fn explain(dump: &str, shows_all: bool) -> Threads {
    let (threads, virtual_threads) = (threads::parse(dump), threads::parse_virtual(dump));
    let deadlocked = threads::parse_deadlocked(dump);
    let is_deadlocked =
        |thread: &Thread<'_>| deadlocked.iter().any(|other| other.name == thread.name);
    let runner = threads.iter().position(is_runner);
    let hooks = runner.map(|runner| find_hooks(&threads, runner));
    let is_hook = |thread: &Thread<'_>| {
        hooks
            .iter()
            .flatten()
            .any(|&hook| std::ptr::eq(hook, thread))
    };
    let live = Vec::from_iter(
        threads
            .iter()
            .chain(&virtual_threads)
            .filter(|thread| !is_deadlocked(thread)),
    );
    let waits =
        |hook: &&Thread<'_>| activity(hook) == Activity::Draining || hook.runs("awaitTermination");
    let shows_working = shows_all || hooks.as_ref().is_none_or(|hooks| hooks.iter().any(waits));
    let others = live
        .iter()
        .filter(|thread| shows_working && !is_runner(thread) && !is_hook(thread));
    let describe = |hook: &&Thread<'_>| Hook {
        stack: stack(hook),
        activity: activity(hook),
        owners: owners(hook, &live),
    };
    Threads {
        deadlock: deadlocked.iter().map(stack).collect(),
        working: workers(others.copied(), &live),
        hooks: hooks
            .as_ref()
            .map(|hooks| hooks.iter().map(describe).collect()),
    }
}

fn is_runner(thread: &Thread<'_>) -> bool {
    thread.runs("ApplicationShutdownHooks.runHooks")
}

/// A dump does not mark hooks. But it lists threads in the order of their start (JDK 8 in reverse),
/// and a hook is created before the thread that runs the hooks, yet started after it.
fn find_hooks<'a>(threads: &'a [Thread<'a>], runner: usize) -> Vec<&'a Thread<'a>> {
    let position = |name: &str| threads.iter().position(|thread| thread.name == name);
    let is_reversed = position("Finalizer") < position("Reference Handler");
    let started_later = if is_reversed {
        &threads[..runner]
    } else {
        &threads[runner + 1..]
    };
    let mut hooks = started_later
        .iter()
        .filter(|thread| !thread.frames.is_empty())
        .collect::<Vec<_>>();
    if threads[runner].runs("Runtime.exit") {
        // After System.exit the runner is an old thread, so a pool's threads pass that test too.
        hooks.retain(|thread| {
            !thread.runs("ThreadPoolExecutor")
                && thread.frames.iter().any(|frame| !is_in(PLATFORM, frame))
        });
    } else {
        hooks.retain(|thread| thread.number < threads[runner].number);
    }
    hooks
}

fn activity(hook: &Thread<'_>) -> Activity {
    let destroyer = hook
        .frames
        .iter()
        .position(|frame| DESTROYERS.iter().any(|class| frame.contains(class)));
    let mut called = hook.frames[..destroyer.unwrap_or(0)].iter();
    match called
        .rfind(|frame| !is_in(PLATFORM, frame) && !frame.starts_with("org.springframework.util."))
    {
        Some(&method) => Activity::Destroying(method.to_owned()),
        None if hook.runs("DefaultLifecycleProcessor") => Activity::Draining,
        None => Activity::Running,
    }
}

/// The owner of the lock that a thread waits for, then whoever holds that owner up, and so on.
fn owners(waiter: &Thread<'_>, all: &[&Thread<'_>]) -> Vec<Culprit> {
    let (mut culprits, mut awaited) = (Vec::new(), waiter.awaited);
    while let Some(lock) = awaited.filter(|_| culprits.len() < MAX_OWNERS)
        && let Some(owner) = all.iter().find(|thread| thread.owns(lock))
    {
        awaited = owner.awaited;
        let (stack, lock) = (stack(owner), lock_name(lock.class));
        culprits.push(Culprit::Owning { stack, lock });
    }
    culprits
}

/// The threads that are in the application's code, one for each place. Those with a request come
/// first, and among them the most crowded place.
fn workers<'a>(others: impl Iterator<Item = &'a Thread<'a>>, all: &[&Thread<'_>]) -> Vec<Culprit> {
    let mut working =
        Vec::from_iter(others.filter(|thread| thread.frames.iter().any(|frame| is_own(frame))));
    // An owner is shown below those that wait for it.
    let awaited = Vec::from_iter(working.iter().filter_map(|thread| thread.awaited));
    working.retain(|thread| {
        thread.awaited.is_some() || !awaited.iter().any(|&lock| thread.owns(lock))
    });
    working.sort_by_cached_key(|thread| stack(thread).frames);
    let mut places =
        Vec::from_iter(working.chunk_by(|one, next| stack(one).frames == stack(next).frames));
    let has_request = |thread: &Thread<'_>| REQUEST_FRAMES.iter().any(|frame| thread.runs(frame));
    places.sort_by_key(|alike| Reverse((has_request(alike[0]), alike.len())));
    let mut culprits = Vec::new();
    for alike in places.into_iter().take(MAX_PLACES) {
        culprits.push(Culprit::Working {
            stack: stack(alike[0]),
            others: alike.len() - 1,
        });
        culprits.extend(owners(alike[0], all));
    }
    culprits
}

/// The top frame, the innermost frames of a library, the call that the application made into it,
/// and the application's own frames.
fn stack(thread: &Thread<'_>) -> Stack {
    let frames = &thread.frames;
    let depths =
        |test: fn(&str) -> bool| (0..frames.len()).filter(move |&depth| test(frames[depth]));
    let first_own = depths(is_own).next();
    let in_library = depths(|frame| is_in(LIBRARIES, frame))
        .filter(|&depth| first_own.is_none_or(|own| depth < own));
    let mut shown = BTreeSet::from([0, first_own.unwrap_or(0).saturating_sub(1)]);
    shown.extend(
        in_library
            .take(MAX_LIBRARY_FRAMES)
            .chain(depths(is_own).take(MAX_OWN_FRAMES)),
    );
    Stack {
        thread: thread.name.to_owned(),
        frames: Vec::from_iter(
            shown
                .iter()
                .filter_map(|&depth| Some((*frames.get(depth)?).to_owned())),
        ),
    }
}

/// `ReentrantLock` for the inner class that a dump names, and else the monitor's class.
fn lock_name(class: &str) -> String {
    match class.strip_prefix("java.util.concurrent.locks.") {
        Some(inner) => inner.split('$').next().unwrap_or(inner).to_owned(),
        None => class.to_owned(),
    }
}

fn is_own(frame: &str) -> bool {
    !is_in(PLATFORM, frame) && !is_in(LIBRARIES, frame)
}

fn is_in(packages: &[&str], frame: &str) -> bool {
    packages.iter().any(|package| frame.starts_with(package))
}

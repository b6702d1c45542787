//! Finds in a thread dump the shutdown hooks that have not finished, and what holds them up.

#[cfg(test)]
mod tests;

use super::threads::{self, Thread};
use crate::report::{Activity, Culprit, Hang, Hook, Stack};

const MAX_OWN_FRAMES: usize = 3;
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

/// What the dump shows of the shutdown.
pub fn explain(dump: &str) -> Hang {
    let (threads, virtual_threads) = (threads::parse(dump), threads::parse_virtual(dump));
    let Some(runner) = threads.iter().position(is_runner) else {
        return Hang::NotShuttingDown(working(dump));
    };
    let hooks = find_hooks(&threads, runner);
    let is_hook = |thread: &Thread<'_>| hooks.iter().any(|&hook| std::ptr::eq(hook, thread));
    let all = threads.iter().chain(&virtual_threads);
    let others = Vec::from_iter(all.filter(|thread| !is_runner(thread) && !is_hook(thread)));
    Hang::Hooks(
        hooks
            .iter()
            .map(|hook| describe(hook, &others, &threads))
            .collect(),
    )
}

/// The threads of a dump that are in the application's code.
pub fn working(dump: &str) -> Vec<Culprit> {
    let (threads, virtual_threads) = (threads::parse(dump), threads::parse_virtual(dump));
    workers(
        &Vec::from_iter(threads.iter().chain(&virtual_threads)),
        &threads,
    )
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

fn describe(hook: &Thread<'_>, others: &[&Thread<'_>], all: &[Thread<'_>]) -> Hook {
    let activity = activity(hook);
    let mut culprits = owners(hook, all);
    if culprits.is_empty() && (activity == Activity::Draining || hook.runs("awaitTermination")) {
        culprits = workers(others, all);
    }
    Hook {
        stack: stack(hook),
        activity,
        culprits,
    }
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
fn owners(waiter: &Thread<'_>, all: &[Thread<'_>]) -> Vec<Culprit> {
    let mut culprits = Vec::new();
    let mut chain = vec![waiter];
    while culprits.len() < MAX_OWNERS
        && let Some(lock) = chain[chain.len() - 1].awaited
        && let Some(owner) = all.iter().find(|thread| thread.owns(lock))
    {
        culprits.push(Culprit::Owning {
            stack: stack(owner),
            lock: lock_name(lock.class),
        });
        // A deadlock has now been shown whole.
        if chain.iter().any(|&earlier| std::ptr::eq(earlier, owner)) {
            break;
        }
        chain.push(owner);
    }
    culprits
}

/// The threads that are in the application's code, one for each place, those with a request first.
fn workers(others: &[&Thread<'_>], all: &[Thread<'_>]) -> Vec<Culprit> {
    let mut working = others
        .iter()
        .filter(|thread| thread.frames.iter().any(|frame| is_own(frame)))
        .collect::<Vec<_>>();
    // An owner is shown below those that wait for it.
    let awaited = working
        .iter()
        .filter_map(|thread| thread.awaited)
        .collect::<Vec<_>>();
    working.retain(|thread| {
        thread.awaited.is_some() || !awaited.iter().any(|&lock| thread.owns(lock))
    });
    working.sort_by_cached_key(|thread| {
        (
            !REQUEST_FRAMES.iter().any(|frame| thread.runs(frame)),
            stack(thread).frames,
        )
    });
    let mut culprits = Vec::new();
    for alike in working
        .chunk_by(|one, next| stack(one).frames == stack(next).frames)
        .take(MAX_PLACES)
    {
        culprits.push(Culprit::Working {
            stack: stack(alike[0]),
            others: alike.len() - 1,
        });
        culprits.extend(owners(alike[0], all));
    }
    culprits
}

/// The top frame says what a thread waits on, and the application's frames say who asked for that.
fn stack(thread: &Thread<'_>) -> Stack {
    let has_own = thread.frames.iter().any(|frame| is_own(frame));
    let telling = thread.frames.iter().enumerate().filter(|(_, frame)| {
        if has_own {
            is_own(frame)
        } else {
            !is_in(PLATFORM, frame)
        }
    });
    let below_top = telling
        .take(MAX_OWN_FRAMES)
        .filter(|&(depth, _)| depth > 0)
        .map(|(_, frame)| frame);
    let frames = thread.frames.first().into_iter().chain(below_top);
    Stack {
        thread: thread.name.to_owned(),
        frames: frames.map(|&frame| frame.to_owned()).collect(),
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

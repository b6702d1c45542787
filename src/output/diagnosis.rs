//! The report on a JVM that was slow to stop.

use super::words::count;
use crate::model::text::excerpt;
use crate::report::{Activity, Culprit, Diagnosis, Hook, NoDump, Stack, Threads};

const MAX_HOOKS: usize = 3;
const MAX_WIDTH: usize = 300;

/// The report, in lines that are safe to print.
pub fn text(diagnosis: &Diagnosis) -> String {
    let Diagnosis {
        jvm,
        after,
        finding,
        saved,
    } = diagnosis;
    let threads = match finding {
        Ok(threads) => threads,
        Err(cause) => return format!("no thread dump of {jvm}: {}", why_none(*cause)),
    };
    let mut lines = explain(threads);
    lines.push(match saved {
        Some(Ok(path)) => format!("the whole dump is in {}", path.display()),
        Some(Err(error)) => format!("cannot save the dump: {error}"),
        None => "to keep the whole dump, add --dump DIR".to_owned(),
    });
    let lines = lines
        .iter()
        .map(|line| format!("\n    {}", excerpt(line, MAX_WIDTH)));
    format!(
        "what {jvm} was doing after {}s:{}",
        after.as_secs(),
        String::from_iter(lines)
    )
}

fn why_none(cause: NoDump) -> &'static str {
    match cause {
        NoDump::InOwnLog => {
            "cannot attach; sent SIGQUIT, so look for the thread dump in its own log"
        }
        NoDump::NoAnswer => "it did not answer in time; it may be frozen or out of heap",
        NoDump::PerhapsInOwnLog => {
            "it did not answer; if attaching is turned off, the dump is in its own log"
        }
        NoDump::Unsafe => "that takes a SIGQUIT, which gstop could not be sure was harmless",
        NoDump::NotHotSpot => "gstop cannot tell that it is a HotSpot JVM",
        NoDump::NoTime => "the timeout left no time for one",
    }
}

fn explain(threads: &Threads) -> Vec<String> {
    let mut lines = Vec::new();
    for stack in &threads.deadlock {
        lines.extend(thread(stack, "was in a deadlock"));
    }
    match threads.hooks.as_deref() {
        None => lines.push("no shutdown hook was running".to_owned()),
        Some([]) => {
            lines.push("a shutdown hook was running, but the dump does not show which".to_owned())
        }
        Some(hooks) => {
            lines.extend(
                hooks
                    .iter()
                    .take(MAX_HOOKS)
                    .flat_map(|each| hook(each, threads)),
            );
            let more = hooks.len().saturating_sub(MAX_HOOKS);
            lines.extend((more > 0).then(|| format!("and {}", count(more, "more hook"))));
        }
    }
    lines.extend(threads.working.iter().flat_map(culprit));
    lines
}

fn hook(hook: &Hook, threads: &Threads) -> Vec<String> {
    let name = &hook.stack.thread;
    let activity = match &hook.activity {
        Activity::Destroying(method) => &format!("was in the destroy method {method}"),
        Activity::Draining => "was waiting for requests or lifecycle beans to finish",
        Activity::Running => "was still running",
    };
    let mut lines = vec![format!("shutdown hook \"{name}\" {activity}")];
    // Spring's own frames say nothing once the threads that it waits for are shown.
    let waits_for_shown = hook.activity == Activity::Draining
        && !(threads.working.is_empty() && threads.deadlock.is_empty());
    if !waits_for_shown && threads.deadlock.iter().all(|stack| stack.thread != *name) {
        lines.extend(frames(&hook.stack));
    }
    lines.extend(hook.owners.iter().flat_map(culprit));
    lines
}

fn culprit(culprit: &Culprit) -> Vec<String> {
    match culprit {
        Culprit::Working { stack, others: 0 } => thread(stack, "was in the application's code"),
        Culprit::Working { stack, others } => thread(
            stack,
            &format!("and {others} more were in the application's code"),
        ),
        Culprit::Owning { stack, lock } => {
            thread(stack, &format!("held the {lock} that it was waiting for"))
        }
    }
}

fn thread(stack: &Stack, state: &str) -> Vec<String> {
    let heading = format!("thread \"{}\" {state}", stack.thread);
    std::iter::once(heading).chain(frames(stack)).collect()
}

fn frames(stack: &Stack) -> impl Iterator<Item = String> {
    stack.frames.iter().map(|frame| format!("  at {frame}"))
}

//! The report on a JVM that was slow to stop.

use super::words::count;
use crate::model::text::excerpt;
use crate::report::{Activity, Culprit, Diagnosis, Finding, Hang, Hook, Stack};

const MAX_HOOKS: usize = 3;
const MAX_WIDTH: usize = 300;

/// The report, as lines that are safe to print.
pub fn lines(diagnosis: &Diagnosis) -> Vec<String> {
    let jvm = &diagnosis.jvm;
    let why = match &diagnosis.finding {
        Finding::Dumped { hang, saved } => {
            let mut lines = explain(hang);
            lines.push(match saved {
                Some(Ok(path)) => format!("the whole dump is in {}", path.display()),
                Some(Err(error)) => format!("cannot save the dump: {error}"),
                None => "to keep the whole dump, add --dump DIR".to_owned(),
            });
            let lines = lines.iter().map(|line| excerpt(line, MAX_WIDTH));
            let heading = match hang {
                Hang::Requests { after, .. } => {
                    format!("{}s into the stop, {jvm} was busy here:", after.as_secs())
                }
                _ => format!("{jvm} was stuck:"),
            };
            return std::iter::once(heading).chain(lines).collect();
        }
        Finding::InOwnLog => {
            return vec![format!(
                "cannot attach to {jvm}; sent SIGQUIT, so look for the thread dump in its own log"
            )];
        }
        Finding::NoAnswer => "it did not answer in time; it may be frozen or out of heap",
        Finding::PerhapsInOwnLog => {
            "it did not answer; if attaching is turned off, the dump is in its own log"
        }
        Finding::Unsafe => "attaching failed, and SIGQUIT would have killed it",
        Finding::NotHotSpot => "gstop cannot tell that it is a HotSpot JVM",
        Finding::NoTime => "the timeout left no time for one",
    };
    vec![format!("no thread dump of {jvm}: {why}")]
}

fn explain(hang: &Hang) -> Vec<String> {
    let hooks = match hang {
        Hang::Hooks(hooks) => hooks,
        Hang::Requests { culprits, .. } if culprits.is_empty() => {
            return vec!["no thread was in the application's code".to_owned()];
        }
        Hang::Requests { culprits, .. } => return culprits.iter().flat_map(culprit).collect(),
        Hang::NotShuttingDown(culprits) => {
            let state = "no shutdown hook was running".to_owned();
            return std::iter::once(state)
                .chain(culprits.iter().flat_map(culprit))
                .collect();
        }
    };
    let mut lines = hooks
        .iter()
        .take(MAX_HOOKS)
        .flat_map(hook)
        .collect::<Vec<_>>();
    if hooks.is_empty() {
        lines.push(
            "a shutdown hook was running, but the dump does not show which thread it is".to_owned(),
        );
    } else if hooks.len() > MAX_HOOKS {
        lines.push(format!(
            "and {}",
            count(hooks.len() - MAX_HOOKS, "more hook")
        ));
    }
    lines
}

fn hook(hook: &Hook) -> Vec<String> {
    let activity = match &hook.activity {
        Activity::Destroying(method) => format!("was in the destroy method {method}"),
        Activity::Draining => "was waiting for requests or lifecycle beans to finish".to_owned(),
        Activity::Running => "was still running".to_owned(),
    };
    let mut lines = vec![format!(
        "shutdown hook \"{}\" {activity}",
        hook.stack.thread
    )];
    // Spring's own frames say nothing once the threads that it waits for are shown.
    if hook.activity != Activity::Draining || hook.culprits.is_empty() {
        lines.extend(frames(&hook.stack));
    }
    lines.extend(hook.culprits.iter().flat_map(culprit));
    lines
}

fn culprit(culprit: &Culprit) -> Vec<String> {
    let (stack, heading) = match culprit {
        Culprit::Working { stack, others: 0 } => {
            (stack, "was in the application's code".to_owned())
        }
        Culprit::Working { stack, others } => (
            stack,
            format!("and {others} more were in the application's code"),
        ),
        Culprit::Owning { stack, lock } => {
            (stack, format!("held the {lock} that it was waiting for"))
        }
    };
    std::iter::once(format!("thread \"{}\" {heading}", stack.thread))
        .chain(frames(stack))
        .collect()
}

fn frames(stack: &Stack) -> impl Iterator<Item = String> {
    stack.frames.iter().map(|frame| format!("  at {frame}"))
}

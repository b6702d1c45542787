//! Reads a thread dump for the shutdown hooks that have not finished.

const MAX_HOOKS: usize = 3;
const MAX_OWN_FRAMES: usize = 3;
const PLATFORM: &[&str] = &[
    "java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "scala.",
];
#[rustfmt::skip]
const FRAMEWORKS: &[&str] = &[
    "org.springframework.", "org.apache.", "org.eclipse.jetty.", "io.undertow.", "org.xnio.", "io.netty.",
    "reactor.", "jakarta.",
];
/// Spring's classes that call a bean's destroy method.
const DESTROYERS: &[&str] = &[
    "InitDestroyAnnotationBeanPostProcessor",
    "DisposableBeanAdapter",
];

struct Thread<'a> {
    name: &'a str,
    /// Rises in the order in which threads were created.
    number: u64,
    /// Innermost first.
    frames: Vec<&'a str>,
}

impl Thread<'_> {
    fn runs(&self, method: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(method))
    }
}

pub fn explain(dump: &str) -> Vec<String> {
    let threads = parse(dump);
    let Some(runner) = threads
        .iter()
        .position(|thread| thread.runs("ApplicationShutdownHooks.runHooks"))
    else {
        return vec![
            "no shutdown hook was running: the JVM had not begun to shut down, or was past its hooks".to_owned(),
        ];
    };
    // A dump does not mark hooks. But it lists threads in the order of their start (JDK 8 in reverse),
    // and a hook is created before the thread that runs the hooks, yet started after it.
    let position =
        |name: &str| -> Option<usize> { threads.iter().position(|thread| thread.name == name) };
    let is_reversed = position("Finalizer") < position("Reference Handler");
    let started_later: &[Thread<'_>] = if is_reversed {
        &threads[..runner]
    } else {
        &threads[runner + 1..]
    };
    let mut hooks: Vec<&Thread<'_>> = started_later
        .iter()
        .filter(|thread| !thread.frames.is_empty())
        .collect();
    if threads[runner].runs("Runtime.exit") {
        // After System.exit the runner is an old thread, so a pool's threads pass that test too.
        hooks.retain(|thread| {
            !thread.runs("ThreadPoolExecutor")
                && thread.frames.iter().any(|frame| !is_in(PLATFORM, frame))
        });
    } else {
        hooks.retain(|thread| thread.number < threads[runner].number);
    }
    let mut lines: Vec<String> = hooks
        .iter()
        .take(MAX_HOOKS)
        .flat_map(|hook| describe(hook))
        .collect();
    match hooks.len() {
        0 => lines.push(
            "a shutdown hook was running, but the dump does not show which thread it is".to_owned(),
        ),
        count if count > MAX_HOOKS => lines.push(format!("and {} more hooks", count - MAX_HOOKS)),
        _ => {}
    }
    lines
}

fn describe(hook: &Thread<'_>) -> Vec<String> {
    let destroyer = hook
        .frames
        .iter()
        .position(|frame| DESTROYERS.iter().any(|class| frame.contains(class)));
    let called_by_spring =
        |frame: &&&str| !is_in(PLATFORM, frame) && !frame.starts_with("org.springframework.util.");
    let activity =
        match destroyer.and_then(|index| hook.frames[..index].iter().rfind(called_by_spring)) {
            Some(method) => format!(" was in the destroy method {method}"),
            None if hook.runs("DefaultLifecycleProcessor") => {
                " was waiting for requests or lifecycle beans to finish".to_owned()
            }
            None => " was still running".to_owned(),
        };
    let outside: Vec<usize> = (0..hook.frames.len())
        .filter(|&index| !is_in(PLATFORM, hook.frames[index]))
        .collect();
    let own: Vec<usize> = outside
        .iter()
        .copied()
        .filter(|&index| !is_in(FRAMEWORKS, hook.frames[index]))
        .collect();
    // The top frame says what it waits on, and the application's frames say who asked for that.
    let mut shown: Vec<usize> = std::iter::once(0)
        .chain(
            if own.is_empty() { outside } else { own }
                .into_iter()
                .take(MAX_OWN_FRAMES),
        )
        .collect();
    shown.dedup();
    let frames = shown
        .into_iter()
        .map(|index| format!("  at {}", hook.frames[index]));
    std::iter::once(format!("shutdown hook \"{}\"{activity}", hook.name))
        .chain(frames)
        .collect()
}

fn is_in(packages: &[&str], frame: &str) -> bool {
    packages.iter().any(|package| frame.starts_with(package))
}

fn parse(dump: &str) -> Vec<Thread<'_>> {
    let mut threads: Vec<Thread<'_>> = Vec::new();
    for line in dump.lines() {
        // A deadlock report follows the threads, and repeats some of their stacks.
        if line.starts_with("JNI global ref") {
            break;
        } else if let Some(header) = line.strip_prefix('"') {
            let (name, rest) = header.rsplit_once("\" ").unwrap_or((header, ""));
            let number: Option<u64> = rest
                .strip_prefix('#')
                .and_then(|rest| rest.split(' ').next()?.parse().ok());
            threads.push(Thread {
                name,
                number: number.unwrap_or(u64::MAX),
                frames: Vec::new(),
            });
        } else if let (Some(frame), Some(thread)) = (line.strip_prefix("\tat "), threads.last_mut())
        {
            // A lambda's own frame has neither a readable name nor a line.
            thread
                .frames
                .extend(Some(frame).filter(|frame| !frame.contains("$$Lambda")));
        }
    }
    threads
}

#[cfg(test)]
mod tests {
    use super::*;

    fn thread(name: &str, number: u32, frames: &[&str]) -> String {
        let frames: String = frames
            .iter()
            .map(|frame| format!("\tat {frame}(X.java:1)\n"))
            .collect();
        format!(
            "\"{name}\" #{number} prio=5 waiting\n   java.lang.Thread.State: WAITING\n{frames}\n"
        )
    }

    fn shutting_down(hook_frames: &[&str]) -> Vec<String> {
        vec![
            thread("Reference Handler", 2, &["java.lang.ref.Reference.run"]),
            thread("Finalizer", 3, &["java.lang.ref.Finalizer.run"]),
            thread("worker", 20, &["shop.Worker.run"]),
            thread(
                "SIGTERM handler",
                30,
                &[
                    "java.lang.Thread.join",
                    "java.lang.ApplicationShutdownHooks.runHooks",
                ],
            ),
            thread("closer", 12, hook_frames),
            thread("helper", 31, &["shop.Helper.run"]),
        ]
    }

    #[test]
    fn only_the_hook_is_named_in_either_order_of_threads() {
        let mut threads = shutting_down(&[
            "java.lang.Thread.sleep",
            "java.util.Timer.x",
            "shop.Queue.flush",
            "java.lang.Thread.run",
        ]);
        let expected = [
            "shutdown hook \"closer\" was still running",
            "  at java.lang.Thread.sleep(X.java:1)",
            "  at shop.Queue.flush(X.java:1)",
        ];
        assert_eq!(explain(&threads.concat()), expected);
        threads.reverse();
        assert_eq!(explain(&threads.concat()), expected);
    }

    #[test]
    fn the_destroy_method_is_named_however_deep_the_stack() {
        let threads = shutting_down(&[
            "a.A.a",
            "a.A.b",
            "a.A.c",
            "a.A.d",
            "shop.Ledger.close",
            "java.lang.reflect.Method.invoke",
            "org.springframework.beans.factory.support.DisposableBeanAdapter.destroy",
        ]);
        let lines = explain(&threads.concat());
        assert!(
            lines[0].ends_with("destroy method shop.Ledger.close(X.java:1)"),
            "{lines:?}"
        );
        assert_eq!(lines.len(), 4);
    }

    #[test]
    fn a_jvm_that_is_not_shutting_down_has_no_stuck_hook() {
        assert!(
            explain(&thread("main", 1, &["shop.Main.main"]))[0].starts_with("no shutdown hook")
        );
    }
}

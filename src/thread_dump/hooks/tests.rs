use super::*;

const LIFECYCLE: &str = "org.springframework.context.support.DefaultLifecycleProcessor.stop";
const LOCK: &str = "(a java.util.concurrent.locks.ReentrantLock$NonfairSync)";

/// A line that starts with a dash is a note on a lock, and any other is a frame.
fn thread(name: &str, number: u32, lines: &[&str]) -> String {
    let lines = lines.iter().map(|line| {
        if line.starts_with('-') {
            format!("\t{line}\n")
        } else {
            format!("\tat {line}\n")
        }
    });
    format!(
        "\"{name}\" #{number} prio=5 waiting\n   java.lang.Thread.State: WAITING\n{}\n",
        String::from_iter(lines)
    )
}

fn shutting_down(hook: &[&str], others: &[String]) -> Vec<String> {
    let first = [
        thread("Reference Handler", 2, &["java.lang.ref.Reference.run"]),
        thread("Finalizer", 3, &["java.lang.ref.Finalizer.run"]),
    ];
    let last = [
        thread(
            "SIGTERM handler",
            30,
            &[
                "java.lang.Thread.join",
                "java.lang.ApplicationShutdownHooks.runHooks",
            ],
        ),
        thread("closer", 12, hook),
        thread("helper", 31, &["org.apache.Helper.run"]),
    ];
    [&first, others, &last].concat()
}

/// The one hook, and the threads that are shown after it.
#[track_caller]
fn only_hook(threads: &[String]) -> (Hook, Vec<String>) {
    let found = explain(&threads.concat(), false);
    let mut hooks = found.hooks.unwrap();
    assert_eq!(hooks.len(), 1, "{hooks:?}");
    let hook = hooks.remove(0);
    let culprits = hook
        .owners
        .iter()
        .chain(&found.working)
        .map(|culprit| match culprit {
            Culprit::Working { stack, others } => format!("{} +{others}", stack.thread),
            Culprit::Owning { stack, lock } => format!("{} owns {lock}", stack.thread),
        });
    let culprits = culprits.collect();
    (hook, culprits)
}

#[test]
fn only_the_hook_is_named_in_either_order_of_threads() {
    let frames = [
        "java.lang.Thread.sleep",
        "java.util.Timer.x",
        "shop.Queue.flush",
        "shop.Queue$$Lambda.run",
        "java.lang.Thread.run",
    ];
    let mut threads = shutting_down(&frames, &[thread("worker", 20, &["shop.Worker.run"])]);
    for _ in 0..2 {
        let (hook, culprits) = only_hook(&threads);
        assert_eq!(
            (hook.stack.thread.as_str(), &hook.activity),
            ("closer", &Activity::Running)
        );
        assert_eq!(
            hook.stack.frames,
            [
                "java.lang.Thread.sleep",
                "java.util.Timer.x",
                "shop.Queue.flush"
            ]
        );
        assert!(culprits.is_empty());
        threads.reverse();
    }
}

#[test]
fn the_destroy_method_is_named_however_deep_the_stack() {
    let destroyer = "org.springframework.beans.factory.support.DisposableBeanAdapter.destroy";
    let frames = [
        "a.A.a",
        "a.A.b",
        "a.A.c",
        "a.A.d",
        "shop.Ledger.close",
        "java.lang.reflect.Method.invoke",
        destroyer,
    ];
    let (hook, _) = only_hook(&shutting_down(&frames, &[]));
    assert_eq!(
        hook.activity,
        Activity::Destroying("shop.Ledger.close".into())
    );
    assert_eq!(hook.stack.frames, ["a.A.a", "a.A.b", "a.A.c"]);
}

#[test]
fn a_drain_shows_the_threads_in_the_applications_code_with_requests_first() {
    let request = [
        "- waiting to lock <0x1> (a shop.Ledger)",
        "shop.Orders.place",
        "org.springframework.web.Servlet.service",
    ];
    let others = [
        thread(
            "idle",
            20,
            &["jdk.Unsafe.park", "org.apache.tomcat.Queue.take"],
        ),
        thread(
            "audit",
            21,
            &["shop.Audit.run", "- locked <0x1> (a shop.Ledger)"],
        ),
        thread("http-1", 22, &request),
        thread("http-2", 23, &request),
    ];
    let (hook, culprits) = only_hook(&shutting_down(
        &["java.util.Latch.await", LIFECYCLE],
        &others,
    ));
    assert_eq!(hook.activity, Activity::Draining);
    assert_eq!(culprits, ["http-1 +1", "audit owns shop.Ledger"]);
}

#[test]
fn the_owners_of_locks_are_followed_and_a_deadlock_is_shown_once() {
    let hook = [
        "shop.A.close",
        "- waiting to lock <0x1> (a shop.Ledger)",
        &format!("- <0x2> {LOCK}"),
    ];
    let others = [
        thread(
            "waiter",
            20,
            &[
                "java.lang.Object.wait",
                "- waiting on <0x1> (a shop.Ledger)",
                "- locked <0x1> (a shop.Ledger)",
            ],
        ),
        thread(
            "owner",
            21,
            &[
                "shop.B.run",
                &format!("- parking to wait for  <0x2> {LOCK}"),
                "- locked <0x1> (a shop.Ledger)",
            ],
        ),
    ];
    let threads = shutting_down(&hook, &others);
    assert_eq!(
        only_hook(&threads).1[..2],
        ["owner owns shop.Ledger", "closer owns ReentrantLock"]
    );
    let report = "JNI global refs: 1

Found one Java-level deadlock:
\"owner\":
  waiting
\"closer\":
  waiting

\
        Java stack information:
\"owner\":
	at shop.B.run
\"closer\":
	at shop.A.close
";
    let found = explain(&(threads.concat() + report), true);
    assert_eq!(
        Vec::from_iter(found.deadlock.iter().map(|it| it.thread.as_str())),
        ["owner", "closer"]
    );
    assert!(found.working.is_empty() && found.hooks.unwrap()[0].owners.is_empty());
    assert_eq!(
        threads::parse(&threads.concat())
            .iter()
            .filter(|thread| thread.is_parked_on_lock())
            .count(),
        1
    );
}

#[test]
fn a_jvm_that_is_not_shutting_down_shows_its_threads_with_the_virtual_ones_of_either_format() {
    let dump = thread("main", 1, &["shop.Main.main"])
        + "JNI global refs: 1\n\n#1 \"main\"\n      shop.Main.main(Main.java:1)\n\n\
        #31 \"\" virtual\n      java.base/java.lang.VirtualThread.park(VirtualThread.java:1)\n      shop.Db.ask(Db.java:7)\n\n\
        #32 \"http\" virtual WAITING 2027-01-01\n    at java.base/java.lang.VirtualThread.park(VirtualThread.java:1)\n    \
        - locked <shop.Db@1>\n    at shop.Db.ask(Db.java:7)\n";
    let Threads {
        hooks: None,
        working: found,
        ..
    } = explain(&dump, false)
    else {
        panic!("shutting down")
    };
    let [
        Culprit::Working { stack, others: 1 },
        Culprit::Working { others: 0, .. },
    ] = &found[..]
    else {
        panic!("{found:?}")
    };
    assert_eq!(
        stack.frames,
        [
            "java.lang.VirtualThread.park(VirtualThread.java:1)",
            "shop.Db.ask(Db.java:7)"
        ]
    );
}

#[test]
fn the_library_call_that_the_application_waits_in_is_shown() {
    let frames = [
        "jdk.Unsafe.park",
        "java.util.SynchronousQueue.poll",
        "com.zaxxer.ConcurrentBag.borrow",
        "com.zaxxer.HikariPool.getConnection",
        "com.zaxxer.HikariDataSource.getConnection",
        "org.springframework.JdbcTemplate.query",
        "shop.Orders.list",
        "org.springframework.web.Servlet.service",
    ];
    let dump = thread("http", 1, &frames);
    assert_eq!(
        stack(&threads::parse(&dump)[0]).frames,
        [0, 2, 3, 5, 6].map(|it| frames[it])
    );
}

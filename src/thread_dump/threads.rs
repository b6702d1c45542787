//! Reads the threads out of a HotSpot thread dump.

/// One thread of a dump.
#[derive(Default)]
pub struct Thread<'a> {
    pub name: &'a str,
    /// Rises in the order in which threads were created.
    pub number: u64,
    /// Innermost first.
    pub frames: Vec<&'a str>,
    /// The monitor or lock that it cannot go on without.
    pub awaited: Option<Lock<'a>>,
    /// The addresses of the monitors and locks that it holds.
    held: Vec<&'a str>,
    /// The address of a monitor that it has let go of in `Object.wait`. The dump still lists it.
    released: Option<&'a str>,
}

/// An object that a thread waits for.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    address: &'a str,
    pub class: &'a str,
}

impl<'a> Thread<'a> {
    /// Whether one of its frames has this text.
    pub fn runs(&self, method: &str) -> bool {
        self.frames.iter().any(|frame| frame.contains(method))
    }

    /// Whether it holds the lock.
    pub fn owns(&self, lock: Lock<'_>) -> bool {
        self.held.contains(&lock.address) && self.released != Some(lock.address)
    }

    /// Whether it waits for a lock whose owner only a dump with `-l` shows.
    pub fn is_parked_on_lock(&self) -> bool {
        self.awaited.is_some_and(|lock| {
            lock.class
                .starts_with("java.util.concurrent.locks.Reentrant")
        })
    }

    /// Takes in a line such as `- locked <0x07> (a java.lang.Object)`.
    fn note(&mut self, line: &'a str) -> Option<()> {
        let (verb, object) = line.split_once('<')?;
        let (address, class) = object.split_once("> (a ")?;
        let lock = Lock {
            address,
            class: class.trim_end_matches(')'),
        };
        match verb.trim() {
            "" | "locked" => self.held.push(address),
            "waiting on" => self.released = Some(address),
            "waiting to re-lock in wait()" => {
                (self.awaited, self.released) = (Some(lock), Some(address))
            }
            "waiting to lock" | "parking to wait for" => self.awaited = Some(lock),
            _ => {}
        }
        Some(())
    }
}

/// The threads, in the order of the dump.
pub fn parse(dump: &str) -> Vec<Thread<'_>> {
    let mut threads = Vec::new();
    // A deadlock report follows the threads, and repeats some of their stacks.
    for line in dump
        .lines()
        .take_while(|line| !line.starts_with("JNI global ref"))
    {
        if let Some(header) = line.strip_prefix('"') {
            threads.push(parse_header(header));
        }
        let Some(thread) = threads.last_mut() else {
            continue;
        };
        if let Some(note) = line.strip_prefix("\t-") {
            thread.note(note);
        } else if let Some(frame) = line.strip_prefix("\tat ")
            // A lambda's own frame has neither a readable name nor a line.
            && !frame.contains("$$Lambda")
        {
            thread.frames.push(frame);
        }
    }
    threads
}

/// The threads in the JVM's own report of deadlocks, which lists each once more without its frames.
pub fn parse_deadlocked(dump: &str) -> Vec<Thread<'_>> {
    let report = dump.split_once("\nFound one Java-level deadlock");
    let mut threads = parse(report.unwrap_or_default().1);
    threads.retain(|thread| !thread.frames.is_empty());
    threads
}

fn parse_header(header: &str) -> Thread<'_> {
    let (name, rest) = header
        .rsplit_once("\" ")
        .unwrap_or((header.trim_end_matches("\":"), ""));
    let number = rest
        .strip_prefix('#')
        .and_then(|rest| rest.split(' ').next()?.parse().ok());
    Thread {
        name,
        number: number.unwrap_or(u64::MAX),
        ..Thread::default()
    }
}

/// The virtual threads in the text of `Thread.dump_to_file`, where `#31 "" virtual` starts one.
pub fn parse_virtual(dump: &str) -> Vec<Thread<'_>> {
    let threads = dump.split("\n#").skip(1).filter_map(|block| {
        let (header, stack) = block.split_once('\n')?;
        let (name, _) = header.split_once('"')?.1.rsplit_once("\" virtual")?;
        let lines = stack
            .lines()
            .map(|line| line.trim().trim_start_matches("at "));
        let frames = lines.filter(|line| {
            line.ends_with(')') && !line.starts_with('-') && !line.contains("$$Lambda")
        });
        Some(Thread {
            name: if name.is_empty() { "virtual" } else { name },
            // A frame starts with its module or class loader there.
            frames: frames
                .filter_map(|frame| frame.rsplit('/').next())
                .collect(),
            ..Thread::default()
        })
    });
    threads.collect()
}

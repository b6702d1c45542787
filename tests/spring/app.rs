//! A running copy of the app in tests/spring/app.

use std::time::Duration;

use crate::support::*;

pub const REFUSED: &str = "connection refused";

pub struct App {
    pub process: Started,
    pub folder: Folder,
    pub port: Port,
}

impl App {
    /// `script` finds the port in `$P`, and the Boot 3 Tomcat jar in `$JAR`.
    pub fn launch(script: &str) -> Self {
        let (folder, port) = (Folder::new(), Port::new());
        let mut shell = bash(script);
        shell
            .current_dir(folder.path(""))
            .env("P", port.to_string())
            // Run Maven on a copy: it may rebuild the classes under another test.
            .env("PROJECT", project("tomcat", BOOT_3))
            .env("JAR", jar("tomcat", BOOT_3));
        let process =
            Started::new(shell.env("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -Xmx200m"));
        Self {
            process,
            folder,
            port,
        }
    }

    /// Returns once the app has started.
    pub fn new(script: &str) -> Self {
        let app = Self::launch(script);
        app.process.until_says("Started App", 1);
        app
    }

    /// Starts a script in the app's folder, with the port in `$P`.
    pub fn start(&self, script: &str) -> Started {
        Started::new(
            bash(script)
                .current_dir(self.folder.path(""))
                .env("P", self.port.to_string()),
        )
    }

    pub fn run(&self, script: &str) -> Run {
        self.start(script).finish()
    }

    pub fn slow_requests(&self, count: usize) -> Vec<Request> {
        self.port.requests_in_flight(&self.process, "/slow", count)
    }

    pub fn drain(&self, flags: &str) -> Run {
        self.drain_by(&format!("{flags} {}", self.port))
    }

    /// The same, with no port but for one in the arguments.
    pub fn drain_by(&self, arguments: &str) -> Run {
        self.drain_answering(arguments, REFUSED)
    }

    /// Stops the app with 50 requests in flight, and checks that a new request gets `newcomer`
    /// meanwhile.
    pub fn drain_answering(&self, arguments: &str, newcomer: &str) -> Run {
        let (_idle, requests) = (self.port.idle_connections(13), self.slow_requests(50));
        let stopping = start_gstop(arguments);
        self.process.until_says("Commencing graceful shutdown", 1);
        // A request that arrives just as the server turns away may get anything, so try again.
        until(format!("a new request to get {newcomer}"), || {
            match self
                .port
                .request("/")
                .and_then(|request| request.answer(Duration::from_secs(2)))
            {
                Ok(answer) => answer.starts_with(newcomer),
                Err(error) => error.kind().to_string() == newcomer,
            }
        });
        assert!(stopping.is_running(), "{}", stopping.output());
        self.folder.write("release", "");
        let run = stopping
            .finish()
            .exits(0)
            .never_says("SIGKILL")
            .never_says("server.shutdown");
        assert!(
            self.port.is_free() && self.process.stdout().contains("hook finished"),
            "{}",
            self.process.output()
        );
        assert_eq!(
            requests
                .into_iter()
                .map(Request::status)
                .collect::<Vec<_>>(),
            [Some(200); 50]
        );
        run
    }
}

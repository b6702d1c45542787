//! Ways to start gstop, the stand-in and helper programs.

use std::fmt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{LazyLock, RwLock};

use super::{GSTOP, ROOT, Run, Started};

/// Shared while a test forks. A probe of a port takes it alone, so that no child inherits that.
pub static FORKING: RwLock<()> = RwLock::new(());

#[track_caller]
pub fn spawn(command: &mut Command) -> Child {
    let _forking = FORKING.read();
    command
        .spawn()
        .unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// Built here, since `cargo test --test NAME` builds no examples.
pub static STANDIN: LazyLock<String> = LazyLock::new(|| {
    std::env::var("GSTOP_TEST_STANDIN").unwrap_or_else(|_| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .current_dir(ROOT)
            .args(["build", "--example", "standin", "--message-format=json"]);
        let built = succeed(cargo.args((!cfg!(debug_assertions)).then_some("--release")));
        let mut messages = built
            .lines()
            .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
        messages
            .find_map(|message| Some(message["executable"].as_str()?.to_owned()))
            .unwrap()
    })
});

/// Runs a helper program that must succeed, and returns its stdout.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = spawn(
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped()),
    )
    .wait_with_output()
    .unwrap();
    let (stdout, stderr) = (
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr),
    );
    assert!(
        output.status.success(),
        "{command:?}: {}\n{stdout}\n{stderr}",
        output.status
    );
    stdout.into_owned()
}

/// A command from a line in shell syntax, without a shell in between.
pub fn command(program: &str, arguments: impl fmt::Display) -> Command {
    let mut command = Command::new(program);
    command
        .args(shlex::split(&arguments.to_string()).unwrap())
        .env_remove("GSTOP_TIMEOUT")
        .env_remove("SERVER_PORT");
    command
}

/// A stand-in that has `SERVER_PORT` or another variable set.
pub fn with_variable(mut command: Command, name: &str, value: impl fmt::Display) -> Started {
    Started::new(command.env(name, value.to_string())).ready(1)
}

pub fn standin(arguments: impl fmt::Display) -> Started {
    Started::new(&mut command(&STANDIN, arguments)).ready(1)
}

/// A bash script with gstop on its PATH, and the stand-in in `$STANDIN`.
pub fn bash(script: impl fmt::Display) -> Command {
    let mut bash = command("bash", "-c");
    bash.arg(script.to_string())
        .env("STANDIN", &*STANDIN)
        .env("FIXTURES", format!("{ROOT}/tests/fixtures"));
    bash.env("PATH", path_with_gstop());
    bash
}

pub fn path_with_gstop() -> String {
    let folder = PathBuf::from(GSTOP).with_file_name("");
    format!("{}:{}", folder.display(), std::env::var("PATH").unwrap())
}

pub fn start_gstop(arguments: impl fmt::Display) -> Started {
    Started::new(&mut command(GSTOP, arguments))
}

#[track_caller]
pub fn gstop(arguments: impl fmt::Display) -> Run {
    start_gstop(arguments).finish()
}

#[track_caller]
pub fn run(command: &mut Command) -> Run {
    Started::new(command).finish()
}

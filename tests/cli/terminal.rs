//! The live line and completion, in a real terminal.

use crate::support::*;

struct Terminal {
    folder: Folder,
    _server: Started,
}

impl Terminal {
    fn new(columns: u16, shell: &str) -> Self {
        let folder = Folder::new();
        let socket = folder.path("tmux");
        let server = Started::new(
            bash(format!("exec tmux -D -f /dev/null -S {socket}"))
                .env("HOME", folder.path(""))
                .env("PS1", "$ ")
                .env_remove("NO_COLOR"),
        );
        until("tmux", || {
            std::os::unix::net::UnixStream::connect(&socket).is_ok()
        });
        let terminal = Self {
            folder,
            _server: server,
        };
        terminal.tmux(&format!("new-session -d -x {columns} -y 20 {shell}"));
        terminal
    }

    fn tmux(&self, arguments: &str) -> String {
        succeed(&mut bash(format!(
            "exec tmux -S {} {arguments}",
            self.folder.path("tmux")
        )))
    }

    fn press(&self, text: &str, key: &str) {
        self.tmux(&format!(
            "send-keys {} {key}",
            shlex::try_quote(text).unwrap()
        ));
    }

    #[track_caller]
    fn until_shows(&self, text: &str) -> String {
        let screen = || self.tmux("capture-pane -p -e -S -");
        let mut seen = String::new();
        until(
            std::fmt::from_fn(|out| write!(out, "{text:?} in:\n{}", screen())),
            || {
                seen = screen();
                console::strip_ansi_codes(&seen).contains(text)
            },
        );
        seen
    }
}

#[test]
#[ignore = "needs tmux"]
fn each_waiting_port_has_a_live_line_that_fits_and_is_erased() {
    for (columns, expected) in [
        (110, "s left, 1 request in flight, 0 idle connections"),
        (40, "s left, 1 req, 0 idle\n"),
    ] {
        let ports = [Port::new(), Port::new()];
        let services = ports
            .each_ref()
            .map(|port| standin(format!("{} hang", port.served())));
        let _queued = ports[0].request("/").unwrap();
        let terminal = Terminal::new(columns, "sh");
        terminal.press(
            &format!("gstop {} {}; echo status $?", ports[0], ports[1]),
            "Enter",
        );
        terminal.until_shows(expected);
        assert_eq!(
            terminal.until_shows("88s left").matches("s left").count(),
            2
        );
        services[0].release();
        terminal.until_shows("stopped");
        services[1].release();
        let screen = terminal.until_shows("status 0");
        assert!(
            !screen.contains("left") && screen.matches("stopped").count() == 2,
            "{screen}"
        );
    }
}

#[test]
#[ignore = "needs tmux"]
fn ctrl_c_erases_the_live_line_and_no_color_is_honoured() {
    for (variable, has_colour) in [("", true), ("NO_COLOR=1", false)] {
        let port = Port::new();
        let _service = standin(format!("{} hang", port.served()));
        let terminal = Terminal::new(150, "sh");
        terminal.press(&format!("{variable} gstop {port}"), "Enter");
        terminal.until_shows("s left");
        terminal.press("", "C-c");
        let screen = terminal.until_shows("still running");
        assert!(
            !screen.contains("left") && screen.contains('\x1b') == has_colour,
            "{screen:?}"
        );
    }
}

#[test]
#[ignore = "needs root, tmux, bash-completion, zsh and fish"]
fn tab_offers_the_running_services_in_each_shell() {
    on_private_host(|| {
        let folder = Folder::new();
        let _services = [
            folder.start("consumer", ""),
            standin("--server.port=8081"),
            standin("--server.port=8082"),
            standin("listen=127.0.0.1:7070"),
        ];
        for (shell, setup, has_names) in [
            ("bash --norc", format!("bind 'set show-all-if-ambiguous on'; . {ROOT}/completions/gstop.bash"), false),
            (
                "zsh -f",
                format!("fpath=({ROOT}/completions $fpath); autoload compinit; compinit -u; unsetopt listambiguous"),
                true,
            ),
            (
                "zsh -f",
                "autoload compinit; compinit -u; unsetopt listambiguous; source <(gstop --generate zsh)".to_owned(),
                true,
            ),
            ("fish --no-config", format!("source {ROOT}/completions/gstop.fish"), true),
        ] {
            for (typed, offered) in [
                ("gstop ", "8082"),
                ("gstop -t 5 8081 80", "8082"),
                ("gstop --any 7", "7070"),
                ("gstop --name ", "--name standin"),
                ("gstop --name cons", "--name consumer"),
                ("gstop --name=cons", "--name=consumer"),
                ("gstop --name standin 7", "7070"),
                ("gstop --fail", "--fail-on-kill"),
                ("gstop --generate ma", "generate man"),
            ] {
                let terminal = Terminal::new(100, shell);
                terminal.press(&format!("{setup}; clear; printf 'set%s\\n' up"), "Enter");
                terminal.until_shows("setup");
                terminal.press(typed, "Tab");
                if typed == "gstop " {
                    // fish first fills in the common prefix, and lists at a second Tab.
                    if shell.starts_with("fish") {
                        terminal.until_shows("gstop 808");
                        terminal.press("", "Tab");
                    }
                    let screen = terminal.until_shows(offered);
                    assert!(
                        screen.contains("8081") && !screen.contains("7070") && screen.contains("standin") == has_names,
                        "{shell}: {screen}"
                    );
                }
                terminal.until_shows(offered);
            }
        }
    });
}

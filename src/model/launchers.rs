//! The scripts and wrappers between a service and whatever started them.

use std::sync::Arc;

use super::{Process, Snapshot, StopSignals, claim, programs};

impl Snapshot {
    /// The processes directly above a service that are there only to run it, nearest first.
    pub fn launchers<'a>(&'a self, service: &'a Process) -> impl Iterator<Item = &'a Arc<Process>> {
        self.ancestors(service).take_while(move |above| {
            self.launches(above, service)
                && !programs::is_multiplexer(&above.command)
                && programs::manager(&above.command).is_none()
                && !self.is_self_or_ancestor(above)
        })
    }

    /// The nearest manager above a service, and its child: the service, or a process above that.
    ///
    /// `None` if that child is also above gstop, as a CI runner is.
    pub fn manager_above<'a>(
        &'a self,
        service: &'a Process,
    ) -> Option<(&'a Arc<Process>, &'a Process)> {
        let children = std::iter::once(service).chain(self.ancestors(service).map(Arc::as_ref));
        let mut pairs = self.ancestors(service).zip(children);
        let found = pairs.find(|(above, _)| programs::manager(&above.command).is_some());
        found.filter(|(_, child)| child.id == service.id || !self.is_self_or_ancestor(child))
    }

    /// Whether nothing but known launchers stands between a service and this process above it.
    pub fn is_top_launcher(&self, top: &Process, service: &Process) -> bool {
        self.launchers(service)
            .last()
            .map_or(service.id, |top| top.id)
            == top.id
    }

    fn launches(&self, above: &Process, service: &Process) -> bool {
        // HAProxy's master does not hold the listeners itself.
        let is_master =
            above.stop_signals != StopSignals::USUAL && above.stop_signals == service.stop_signals;
        is_master
            || above.is_launcher()
            || self.passes_port(above, service)
            || above.is_service_wrapper_of(service)
    }

    fn passes_port(&self, above: &Process, service: &Process) -> bool {
        above.declared_port().is_some_and(|port| {
            service.claim.is_some_and(|claim| claim.port == port)
                || self
                    .sockets_of(service)
                    .any(|socket| socket.local.port() == port)
        })
    }
}

impl Process {
    /// Whether it is a shell script or a tool such as `npm` or `sudo`, which only run other programs.
    pub fn is_launcher(&self) -> bool {
        self.is_shell_script()
            || programs::is_launcher(&self.command)
            || programs::is_relay(&self.command)
    }

    /// Whether it is the Java Service Wrapper, which gives its PID to the JVM that it runs.
    pub fn is_service_wrapper_of(&self, jvm: &Self) -> bool {
        let given = claim::property(&jvm.command.jvm_options(), "wrapper.pid");
        given.and_then(|pid| pid.parse().ok()) == Some(self.id.pid.as_raw())
    }
}

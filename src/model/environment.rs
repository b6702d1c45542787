//! The few variables of a process that gstop reads.

/// A variable that bears on a port, on a folder, or on how to reach a supervisor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variable {
    ApplicationJson,
    /// Overrides a JVM's command line.
    JavaOptions,
    JdkJavaOptions,
    JavaToolOptions,
    ServerPort,
    /// The working folder as the starting shell had it, links and all.
    Pwd,
    Home,
    Pm2Home,
    /// In cluster mode, JSON that holds the app's number.
    Pm2Settings,
    Pm2Id,
    SupervisordGroup,
    SupervisordProcess,
    RuntimeFolder,
}

/// The values of the known variables. The rest, which hold secrets, are not kept.
#[derive(Debug, Default)]
pub struct Environment(Vec<(Variable, String)>);

impl Environment {
    /// Reads `NAME=value` entries with a NUL after each.
    pub fn parse(bytes: &[u8]) -> Self {
        let entries = bytes.split(|&byte| byte == 0);
        Self(entries.filter_map(parse_entry).collect())
    }

    /// Whether it has a variable in which Spring looks for its port.
    pub fn may_set_port(&self) -> bool {
        use Variable::{ApplicationJson, JavaOptions, JavaToolOptions, JdkJavaOptions, ServerPort};
        let sources = [
            ApplicationJson,
            JavaOptions,
            JdkJavaOptions,
            JavaToolOptions,
            ServerPort,
        ];
        sources.into_iter().any(|source| self.get(source).is_some())
    }

    /// The value of a variable.
    pub fn get(&self, wanted: Variable) -> Option<&str> {
        let entry = self.0.iter().find(|(variable, _)| *variable == wanted);
        entry.map(|(_, value)| value.as_str())
    }
}

fn parse_entry(entry: &[u8]) -> Option<(Variable, String)> {
    let (name, value) = entry.split_at(memchr::memchr(b'=', entry)?);
    Some((
        variable(name)?,
        String::from_utf8_lossy(&value[1..]).into_owned(),
    ))
}

fn variable(name: &[u8]) -> Option<Variable> {
    Some(match name {
        b"_JAVA_OPTIONS" => Variable::JavaOptions,
        b"JDK_JAVA_OPTIONS" => Variable::JdkJavaOptions,
        b"JAVA_TOOL_OPTIONS" => Variable::JavaToolOptions,
        b"PWD" => Variable::Pwd,
        b"HOME" => Variable::Home,
        b"PM2_HOME" => Variable::Pm2Home,
        b"pm2_env" => Variable::Pm2Settings,
        b"pm_id" => Variable::Pm2Id,
        b"SUPERVISOR_GROUP_NAME" => Variable::SupervisordGroup,
        b"SUPERVISOR_PROCESS_NAME" => Variable::SupervisordProcess,
        b"XDG_RUNTIME_DIR" => Variable::RuntimeFolder,
        _ if spells(name, b"server.port") => Variable::ServerPort,
        _ if spells(name, b"spring.application.json") => Variable::ApplicationJson,
        _ => return None,
    })
}

/// Whether Spring takes the variable for the property: in any letter case, with `_` or a dot.
fn spells(name: &[u8], property: &[u8]) -> bool {
    let letters = name.iter().map(|&byte| {
        if byte == b'_' {
            b'.'
        } else {
            byte.to_ascii_lowercase()
        }
    });
    name.len() == property.len() && letters.eq(property.iter().copied())
}

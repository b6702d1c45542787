//! Parsers for the values on the command line. Each error names the cause and shows a right value.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use nix::sys::signal::Signal;

use crate::model::{Name, Pid, PidChoice, Polite, text};

const MAX_PORTS: usize = 1024;
const MAX_DURATION: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_SHOWN: usize = 40;
const EMPTY_PORT: &str = "a port is empty; is a variable unset?";
const DURATION_EXAMPLE: &str = "write it like 90, 1.5, 1m30s or 500ms";

/// The ports of one argument.
#[derive(Clone)]
pub struct PortList {
    ranges: Vec<RangeInclusive<u16>>,
    ends_in_comma: bool,
}

/// Reads `8080`, `8080,8081` or `8080-8090`.
pub fn port_list(text: &str) -> Result<PortList> {
    let text = text.trim();
    // The shell splits `8080, 8081` after the comma.
    let list = text.trim_suffix(',');
    let ranges = list
        .split(',')
        .map(|item| port_range(item.trim()))
        .collect::<Result<_>>()?;
    Ok(PortList {
        ranges,
        ends_in_comma: list != text,
    })
}

/// Joins the ports of all arguments.
pub fn all_ports(lists: &[PortList]) -> Result<BTreeSet<u16>> {
    ensure!(
        !lists.last().is_some_and(|last| last.ends_in_comma),
        EMPTY_PORT
    );
    let mut ports = BTreeSet::new();
    for range in lists.iter().flat_map(|list| &list.ranges) {
        ports.extend(range.clone());
        ensure!(
            ports.len() <= MAX_PORTS,
            "more than {MAX_PORTS} ports in one call; give a narrower range, like 8080-8090"
        );
    }
    Ok(ports)
}

fn port_range(item: &str) -> Result<RangeInclusive<u16>> {
    ensure!(!item.is_empty(), EMPTY_PORT);
    let (item, protocol) = item
        .split_once('/')
        .filter(|(ports, _)| ports.ends_with(char::is_numeric))
        .unwrap_or((item, "tcp"));
    ensure!(
        protocol.eq_ignore_ascii_case("tcp"),
        "'{}' is not TCP, the only protocol that gstop knows; write the port like 8080 or 8080/tcp",
        excerpt(protocol)
    );
    let (first, last) = item.split_once('-').unwrap_or((item, item));
    let (Some(first), Some(last)) = (port(first), port(last)) else {
        let cure = match item.parse::<Name>() {
            Ok(_) if item.ends_with(".pid") => format!("did you mean --pidfile {}?", excerpt(item)),
            Ok(_) if item.contains(char::is_alphabetic) && !item.contains(':') => {
                format!("did you mean --name {}?", excerpt(item))
            }
            _ => "give a number from 1 to 65535, like 8080, 8080,8081 or 8080-8090".to_owned(),
        };
        bail!("'{}' is not a port; {cure}", excerpt(item));
    };
    ensure!(
        first <= last,
        "the range {first}-{last} does not rise; write it like 8080-8090"
    );
    Ok(first..=last)
}

fn port(text: &str) -> Option<u16> {
    let text = text.trim();
    let digits = text.trim_prefix(':');
    digits
        .parse()
        .ok()
        .filter(|&port| port != 0 && !digits.starts_with('+'))
}

/// Reads `90`, `1.5` or `1m30s`.
pub fn duration(text: &str) -> Result<Duration> {
    let text = text.trim();
    ensure!(
        !text.starts_with('-'),
        "a duration cannot be negative; {DURATION_EXAMPLE}"
    );
    let duration = match text.parse::<f64>() {
        // `f64` would also take "inf", "nan" and "1e3".
        Ok(seconds) if !text.contains(char::is_alphabetic) => {
            Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX)
        }
        _ => humantime::parse_duration(text)
            .map_err(|_| anyhow!("'{}' is not a duration; {DURATION_EXAMPLE}", excerpt(text)))?,
    };
    ensure!(
        duration <= MAX_DURATION,
        "'{}' is over 24 hours (1M is a month, 1m a minute); {DURATION_EXAMPLE}",
        excerpt(text)
    );
    Ok(duration)
}

/// Reads a duration that is not zero.
pub fn interval(text: &str) -> Result<Duration> {
    let interval = duration(text)?;
    ensure!(
        !interval.is_zero(),
        "the interval must be above zero, like 1s or 200ms"
    );
    Ok(interval)
}

/// Reads a signal's name or number.
pub fn signal(text: &str) -> Result<Polite> {
    let name = text.trim().to_ascii_uppercase();
    let signal = match name.parse::<i32>() {
        Ok(0) => return Ok(Polite::Nothing),
        Ok(number) => Signal::try_from(number),
        Err(_) => format!("SIG{}", name.trim_prefix("SIG")).parse(),
    };
    signal.map(Polite::Given).map_err(|_| {
        anyhow!(
            "'{}' is not a signal; write it like TERM, sigint, 3, or 0 for none",
            excerpt(text)
        )
    })
}

/// Reads a PID.
pub fn pid(text: &str) -> Result<Pid> {
    ensure!(
        !text.trim().is_empty(),
        "the PID is empty; is a variable unset?"
    );
    PidChoice::parse(text).ok_or_else(|| {
        anyhow!(
            "'{}' is not a PID; give one number above 0",
            excerpt(text.trim())
        )
    })
}

/// Reads a path. A shell leaves the `~` of `--dir=~/app` as it is.
pub fn path(text: &str) -> Result<PathBuf> {
    let path = Path::new(text.trim());
    ensure!(
        path != Path::new(""),
        "the path is empty; is a variable unset?"
    );
    Ok(match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.to_owned(),
    })
}

fn excerpt(value: &str) -> String {
    text::excerpt(value, MAX_SHOWN)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;

    fn parsed(arguments: &[&str]) -> Result<Vec<u16>> {
        let lists = arguments
            .iter()
            .map(|text| port_list(text))
            .collect::<Result<Vec<_>>>()?;
        Ok(all_ports(&lists)?.into_iter().collect())
    }

    #[test]
    fn ports_as_people_type_them() {
        for typed in [
            "8080",
            ":8080",
            " 8080 ",
            "8080\r",
            "08080",
            "8080/tcp",
            "8080-8080/TCP",
            "8080,8080",
            "8080-8080",
        ] {
            assert_eq!(parsed(&[typed]).unwrap(), [8080], "{typed:?}");
        }
        for typed in [
            &["1,2,3"][..],
            &["1-3"],
            &["1 - 3"],
            &["3", "1, 2"],
            &["1,", "2,", ":3"],
        ] {
            assert_eq!(parsed(typed).unwrap(), [1, 2, 3], "{typed:?}");
        }
        assert_eq!(parsed(&["64512-65535"]).unwrap().len(), 1024);
    }

    #[test]
    fn bad_ports_name_their_cause() {
        for (typed, cause) in [
            ("", "empty"),
            ("\r", "empty"),
            ("8080,", "empty"),
            ("1,,2", "empty"),
            ("0", "1 to 65535"),
            ("65536", "1 to 65535"),
            ("80 80", "not a port"),
            ("+80", "not a port"),
            ("53/udp", "not TCP"),
            ("/srv/app.jar", "not a port"),
            ("8080-", "not a port"),
            ("host:8080", "not a port"),
            ("8090-8080", "does not rise"),
            ("1-1025", "more than 1024"),
        ] {
            let error = parsed(&[typed]).unwrap_err().to_string();
            assert!(error.contains(cause), "{typed:?}: {error}");
        }
    }

    #[test]
    fn durations() {
        for (typed, millis) in [
            ("90", 90_000),
            ("1.5", 1500),
            ("1m30s", 90_000),
            ("500ms", 500),
            ("0", 0),
            (" 2\r", 2000),
            ("1.5s", 1500),
            ("24h", 86_400_000),
        ] {
            assert_eq!(
                duration(typed).unwrap(),
                Duration::from_millis(millis),
                "{typed:?}"
            );
        }
        for typed in [
            "",
            "-1",
            "1M",
            "25h",
            "86401",
            "inf",
            "nan",
            "1e3",
            "1,5",
            "500000000000y",
        ] {
            assert!(duration(typed).is_err(), "{typed:?}");
        }
        assert!(interval("0").is_err());
    }

    #[test]
    fn signals() {
        for typed in ["INT", "sigint", "2", " SIGINT\r"] {
            assert_eq!(signal(typed).unwrap(), Polite::Given(Signal::SIGINT));
        }
        assert_eq!(signal("0").unwrap(), Polite::Nothing);
        for typed in ["", "SIG", "TERMINATE", "-15", "999"] {
            assert!(signal(typed).is_err(), "{typed:?}");
        }
    }

    #[test]
    fn any_bytes_give_a_value_in_range_or_an_error() {
        let pieces = [
            "-",
            ",",
            ":",
            ".",
            " ",
            "0",
            "9",
            "8080",
            "18446744073709551615",
            "999999999",
            "s",
            "ns",
            "ms",
            "M",
            "y",
            "SIG",
        ];
        for seed in 0..20_000 {
            let text = String::from_utf8_lossy(&noise(seed, &pieces)).into_owned();
            if let Ok(ports) = parsed(&[&text]) {
                assert!(
                    (1..=MAX_PORTS).contains(&ports.len()) && ports[0] > 0,
                    "{text:?}"
                );
            }
            assert!(
                duration(&text).unwrap_or_default() <= MAX_DURATION,
                "{text:?}"
            );
            if let Err(error) = signal(&text) {
                assert!(!error.to_string().contains(char::is_control), "{text:?}");
            }
        }
    }
}

//! Reads the values of settings, all of which arrive as text.

use std::ops::RangeInclusive;
use std::path::Path;
use std::time::Duration;

use crate::{Error, Result};

pub(crate) const MAX_THREADS: usize = 4096;

pub(crate) fn flag(text: &str) -> Result<bool> {
    text.to_lowercase()
        .parse()
        .map_err(|_| Error::config(format!("'{text}' is neither true nor false")))
}

pub(super) fn count(text: &str, allowed: RangeInclusive<usize>) -> Result<usize> {
    let (least, most) = (allowed.start(), allowed.end());
    let count = text.parse().ok().filter(|count| allowed.contains(count));
    count.ok_or_else(|| Error::config(format!("'{text}' is not a number from {least} to {most}")))
}

/// Bytes, from a size such as `8GiB` or a share of the machine such as `60%`.
pub(super) fn memory(text: &str) -> Result<usize> {
    let bytes = match quantity(text) {
        Some((share, unit)) if unit == "%" && share <= 100.0 => {
            Some((share * (machine_memory() as f64 / 100.0)) as usize)
        }
        _ => size(text),
    };
    bytes.filter(|bytes| *bytes >= 1 << 20).ok_or_else(|| {
        Error::config(format!(
            "'{text}' is not a size of 1MiB or more, such as \"8GiB\" or \"60%\""
        ))
    })
}

/// Bytes, from a size such as `512MiB`.
pub(crate) fn size(text: &str) -> Option<usize> {
    let (number, unit) = quantity(text)?;
    let scale = match unit.as_str() {
        "" | "b" => 1.0,
        _ => {
            let power = "kmgt".find(unit.get(..1)?)? as i32 + 1;
            match &unit[1..] {
                "b" => 1000f64.powi(power),
                "" | "ib" => 1024f64.powi(power),
                _ => return None,
            }
        }
    };
    Some((number * scale) as usize).filter(|bytes| *bytes > 0)
}

pub(super) fn duration(text: &str) -> Result<Duration> {
    let duration = quantity(text).and_then(|(number, unit)| {
        let seconds = match unit.as_str() {
            "ms" => number / 1000.0,
            "" | "s" => number,
            "m" | "min" => number * 60.0,
            "h" => number * 3600.0,
            _ => return None,
        };
        Duration::try_from_secs_f64(seconds)
            .ok()
            .filter(|duration| !duration.is_zero() && duration.as_secs() <= 86_400)
    });
    duration.ok_or_else(|| {
        Error::config(format!(
            "'{text}' is not a duration of up to a day, such as \"30s\" or \"500ms\""
        ))
    })
}

fn quantity(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(
        text.find(|c: char| !c.is_ascii_digit() && c != '.')
            .unwrap_or(text.len()),
    );
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

/// The machine's memory, or the limit of this process's cgroup if that is less.
fn machine_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // sysinfo sees a container's limit, but not that of a service within a machine.
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let service = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership);
    [container, service]
        .into_iter()
        .flatten()
        .fold(system.total_memory(), u64::min)
}

/// The lowest limit of a version 2 cgroup and of those above it.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let own = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group: &Path| {
        std::fs::read_to_string(root.join(group).join("memory.max"))
            .ok()?
            .trim()
            .parse()
            .ok()
    };
    Path::new(own).ancestors().filter_map(limit).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_have_units() {
        assert_eq!(memory("8GiB").unwrap(), 8 << 30);
        assert_eq!(memory("1.5 gb").unwrap(), 1_500_000_000);
        assert_eq!(memory("50%").unwrap() as u64, machine_memory() / 2);
        for bad in ["", "8", "lots", "8 GiBs", "-1GiB", "101%", "1é"] {
            assert!(memory(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_limit_on_an_outer_cgroup_counts() {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(root.path().join("slice/service")).unwrap();
        std::fs::write(root.path().join("slice/memory.max"), "4096\n").unwrap();
        std::fs::write(root.path().join("slice/service/memory.max"), "max\n").unwrap();
        assert_eq!(cgroup_limit(root.path(), "0::/slice/service\n"), Some(4096));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}

//! Reads counts and amounts of memory.

use std::ops::RangeInclusive;
use std::path::Path;

use lakelet_core::config::{quantity, size};
use lakelet_core::{Error, Result};

pub(crate) const MAX_THREADS: usize = 4096;

pub(super) fn count(text: &str, allowed: RangeInclusive<usize>) -> Result<usize> {
    let (least, most) = allowed.clone().into_inner();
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

/// The machine's memory, or the limit of this process's cgroup if that is less.
fn machine_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // sysinfo sees a container's limit, but not that of a service within a machine.
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    let membership = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let service = cgroup_limit(Path::new("/sys/fs/cgroup"), &membership);
    let limits = container.into_iter().chain(service);
    limits.fold(system.total_memory(), u64::min)
}

/// The lowest limit of a version 2 cgroup and of those above it.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let mut lines = membership.lines();
    let own = lines.find_map(|line| line.strip_prefix("0::/"))?;
    let limit = |group: &Path| {
        let text = std::fs::read_to_string(root.join(group).join("memory.max"));
        text.ok()?.trim().parse().ok()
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

//! Keeps the process near the memory limit. The pool counts only the memory in use, and the allocator
//! holds on to what is free for a second, in which a query that spills can free gigabytes.

#![expect(unsafe_code, reason = "neither call has a safe wrapper")]

use std::time::Duration;

use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};

/// About as fast as a few threads can take new memory from the system.
const BYTES_PER_MILLISECOND: u64 = 8 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);

/// Starts a thread that looks the more often, the nearer the process is to the limit.
pub(super) fn watch(limit: usize) {
    let limit = limit as u64;
    std::thread::spawn(move || {
        let mut system = System::new();
        let mut resident = 0;
        loop {
            let until_full = limit.saturating_sub(resident) / BYTES_PER_MILLISECOND;
            std::thread::sleep(Duration::from_millis(until_full).max(SHORTEST_PAUSE));
            resident = resident_bytes(&mut system);
            if resident > limit / 2 {
                stop_using_huge_pages();
            }
            if resident > limit {
                // SAFETY: any thread may call it at any time. It gives back only what is free.
                unsafe { libmimalloc_sys::mi_collect(true) };
            }
        }
    });
}

fn resident_bytes(system: &mut System) -> u64 {
    let own = Pid::from_u32(std::process::id());
    let memory = ProcessRefreshKind::nothing().without_tasks().with_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, memory);
    system.process(own).map_or(0, |process| process.memory())
}

/// They are faster, but one byte in use keeps two megabytes resident.
fn stop_using_huge_pages() {
    // SAFETY: it takes only numbers, and changes no memory.
    #[cfg(target_os = "linux")]
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
    }
}

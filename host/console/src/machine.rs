//! How many cores and how much memory this process may use, and how the kernel is to back that.

use std::fs;
use std::path::Path;
use std::sync::LazyLock;

static MEMORY: LazyLock<u64> = LazyLock::new(|| {
    let machine = rustix::system::sysinfo();
    let installed = machine.totalram * u64::from(machine.mem_unit);
    let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    cgroup_limit(Path::new("/sys/fs/cgroup"), &membership).map_or(installed, |limit| limit.min(installed))
});

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, Into::into)
}

/// In bytes: the machine's memory, or the limit of the process's cgroup if that is lower.
pub fn memory() -> u64 {
    *MEMORY
}

/// The lowest limit of a cgroup and those above it. Each line of `membership` is `ID:CONTROLLERS:PATH`.
fn cgroup_limit(root: &Path, membership: &str) -> Option<u64> {
    let mut limits = Vec::new();
    for line in membership.lines() {
        let Some((controllers, group)) = line.split_once(':').and_then(|(_, rest)| rest.split_once(':')) else {
            continue;
        };
        let (mount, file) = match controllers {
            "" => (root.to_owned(), "memory.max"),
            _ if controllers.split(',').any(|name| name == "memory") => (root.join("memory"), "memory.limit_in_bytes"),
            _ => continue,
        };
        // A container sees its own group at the top, whatever its path says.
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let text = fs::read_to_string(mount.join(group).join(file)).unwrap_or_default();
            limits.extend(text.trim().parse::<u64>());
        }
    }
    limits.into_iter().min()
}

/// The allocator keeps what is freed for a second, to use it again. This gives it back now, if the process is larger
/// than so many bytes.
pub fn release_memory_over(bytes: usize) {
    let pages =
        fs::read_to_string("/proc/self/statm").ok().and_then(|sizes| sizes.split(' ').nth(1)?.parse::<usize>().ok());
    if pages.is_some_and(|resident| resident * rustix::param::page_size() > bytes) {
        mimalloc::collect(true);
    }
}

/// The allocator gives each thread huge pages of its own, which for very many threads is gigabytes of nothing.
pub fn prepare_for_threads(threads: usize) {
    const MOST_WITH_HUGE_PAGES: usize = 32;
    if threads > MOST_WITH_HUGE_PAGES {
        // SAFETY: this request takes no pointers, and changes only how the kernel backs the process's memory.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::prctl(libc::PR_SET_THP_DISABLE, 1, 0, 0, 0);
        }
    }
}

/// Has the calling thread give way to the workers, when there are too few cores for both. On Linux each has its own priority.
pub fn run_in_background() {
    const NICER_BY: i32 = 10;
    _ = rustix::process::nice(NICER_BY);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_on_the_way_up_counts_in_either_version_of_cgroups() {
        let root = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("pod/job/memory.max", "max\n"),
            ("pod/memory.max", "2000\n"),
            ("other/memory.max", "5\n"),
            ("memory/memory.limit_in_bytes", "3000\n"),
        ] {
            let path = root.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
        assert_eq!(cgroup_limit(root.path(), "0::/pod/job\n"), Some(2000));
        assert_eq!(cgroup_limit(root.path(), "3:cpu:/other\n4:memory:/docker/unseen\n"), Some(3000));
        assert_eq!(cgroup_limit(root.path(), "0::/\n"), None);
    }
}

//! Ctrl-C, SIGTERM and SIGHUP.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use crossbeam_channel::{Receiver, Sender};
use millrace_console as console;
use millrace_runtime::RunningJob;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Signals this close are one request, as when `timeout` sends to the process and then to its group.
const ECHO: Duration = Duration::from_millis(100);

const SLOW_STOP: Duration = Duration::from_secs(5);

/// The shell and the Python package set it to their process id.
pub const PARENT: &str = "MILLRACE_PARENT";
const PARENT_CHECK: Duration = Duration::from_millis(250);

/// The handler itself sets it, so that no signal is on its way when it is read.
static IS_STOPPING: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Whether the user has asked for the job to stop.
pub fn is_stopping() -> bool {
    IS_STOPPING.load(Relaxed)
}

/// Stops the job once the process that [`PARENT`] names is no longer this one's parent, however it has ended.
pub fn stop_with_parent() {
    let Some(parent) = std::env::var(PARENT).ok().and_then(|id| id.parse::<u32>().ok()) else { return };
    std::thread::spawn(move || {
        while std::os::unix::process::parent_id() == parent {
            std::thread::sleep(PARENT_CHECK);
        }
        _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::TERM);
    });
}

/// Several that come before one is taken count as one.
pub fn hangups() -> Result<Receiver<()>> {
    let (mut signals, (sender, hangups)) = (Signals::new([SIGHUP])?, crossbeam_channel::bounded(1));
    let forward = move || signals.forever().for_each(|_| _ = sender.try_send(()));
    std::thread::Builder::new().name("hangups".into()).spawn(forward)?;
    Ok(hangups)
}

/// A new process loses its handlers. Until it has them again, a hangup must not end it, and a request to stop must.
pub fn prepare_for_new_process() {
    for (signal, action) in [(SIGHUP, libc::SIG_IGN), (SIGINT, libc::SIG_DFL), (SIGTERM, libc::SIG_DFL)] {
        // SAFETY: neither action runs any code.
        unsafe { libc::signal(signal, action) };
    }
}

/// Signals that wait for a job to interrupt.
pub struct Caught(Sender<Arc<RunningJob>>);

impl Caught {
    pub fn send_to(self, job: Arc<RunningJob>) {
        _ = self.0.send(job);
    }
}

/// The first signal interrupts the job, as soon as there is one. The second ends the process at once.
pub fn catch() -> Result<Caught> {
    let (mut signals, mut first) = (Signals::new([SIGINT, SIGTERM])?, None);
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, IS_STOPPING.clone())?;
    }
    let (sender, started) = crossbeam_channel::bounded::<Arc<RunningJob>>(1);
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for _ in &mut signals {
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                signal_hook::low_level::exit(130);
            }
            let started = started.clone();
            std::thread::spawn(move || {
                started.recv().iter().for_each(|job| job.interrupt());
                std::thread::sleep(SLOW_STOP);
                console::warn(
                    "the job has yet to stop, and may be waiting for an output; a second signal ends it at once",
                );
            });
        }
    })?;
    Ok(Caught(sender))
}

//! Ctrl-C and SIGTERM.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Signals this close are one request, as when `timeout` sends to the process and then to its group.
const ECHO: Duration = Duration::from_millis(100);

/// The first signal sets the flag. The second ends the process at once.
pub fn watch(interrupted: Arc<AtomicBool>) -> Result<()> {
    let (mut signals, mut first) = (Signals::new([SIGINT, SIGTERM])?, None);
    std::thread::Builder::new().name("signals".into()).spawn(move || {
        for _ in &mut signals {
            interrupted.store(true, Ordering::Relaxed);
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
                signal_hook::low_level::exit(130);
            }
        }
    })?;
    Ok(())
}

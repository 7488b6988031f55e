//! Preloaded into the real binary, this spoils one step of a checkpoint's commit.
//!
//! With `KILL_AT_STEP=N` the process dies at its Nth call of those below. With `FULL_AT_STEP=N` the
//! disk is full from that call on. A write to an output is cut off halfway.
//!
//! With `KILL_IN_merge=N` it dies at the Nth write of the threads of that name, and with `FULL_IN_merge=N` those fail.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering};

const SIGKILL: c_int = 9;
const ENOSPC: c_int = 28;
const PR_GET_NAME: c_int = 16;
const RTLD_NEXT: isize = -1;

static STEPS: AtomicU32 = AtomicU32::new(0);
static WRITES: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    fn prctl(option: c_int, ...) -> c_int;
    fn dlsym(handle: isize, name: *const c_char) -> *mut c_void;
    safe fn raise(signal: c_int) -> c_int;
    safe fn __errno_location() -> *mut c_int;
}

fn setting(name: &str) -> Option<u32> {
    std::env::var(name).ok()?.parse().ok()
}

/// The steps at which a write of this thread is to kill, and is to fail.
fn settings_of_thread() -> [Option<u32>; 2] {
    let mut name = [0u8; 16];
    // SAFETY: this request writes at most sixteen bytes.
    unsafe { prctl(PR_GET_NAME, name.as_mut_ptr()) };
    let name = CStr::from_bytes_until_nul(&name).unwrap().to_string_lossy();
    ["KILL", "FULL"].map(|fault| setting(&format!("{fault}_IN_{name}")))
}

/// Counts a step, and if it is to fail, does `partly` first.
fn fails(call: &CStr, partly: impl FnOnce()) -> bool {
    let (settings, counter) = match call == c"write" {
        true => (settings_of_thread(), &WRITES),
        false => (["KILL_AT_STEP", "FULL_AT_STEP"].map(setting), &STEPS),
    };
    if settings == [None; 2] {
        return false;
    }
    let step = counter.fetch_add(1, Ordering::SeqCst) + 1;
    let [kills, is_full] = settings.map(|at| at.is_some_and(|at| step >= at));
    let is_full = is_full && call != c"unlink";
    if kills || is_full {
        partly();
        if kills {
            raise(SIGKILL);
        }
        // SAFETY: the C library gives each thread a place for this.
        unsafe { *__errno_location() = ENOSPC };
    }
    kills || is_full
}

macro_rules! step {
    ($name:ident($($argument:ident: $type:ty),*) -> $result:ty $(, partly($($part:expr),*))?) => {
        /// # Safety
        /// As for the C library's function of this name.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
            let name = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()).unwrap();
            // SAFETY: this is that function's own signature, and it gets the caller's arguments.
            unsafe {
                let real = std::mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(
                    dlsym(RTLD_NEXT, name.as_ptr()),
                );
                if fails(name, || { $(real($($part),*);)? }) { -1 } else { real($($argument),*) }
            }
        }
    };
}

step!(write(file: c_int, bytes: *const c_void, length: usize) -> isize, partly(file, bytes, length / 2));
step!(fsync(file: c_int) -> c_int);
step!(rename(from: *const c_char, to: *const c_char) -> c_int);
step!(unlink(path: *const c_char) -> c_int);
step!(
    pwrite64(file: c_int, bytes: *const c_void, length: usize, offset: i64) -> isize,
    partly(file, bytes, length.min(37), offset)
);

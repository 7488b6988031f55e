//! The other systems that a job waits for.

use millrace_remote::{Wait, outages};

use super::diagnosis::{Because, Finding, State};

/// Whoever meets a failure has warned of it already.
fn finding(Wait { since, cause, output }: &Wait) -> Finding {
    let seconds = since.elapsed().as_secs();
    match cause {
        Some(cause) => {
            let detail = format!("{cause}. The job has been trying for {seconds} s, and loses no row meanwhile.");
            State::Trouble.because("The job is waiting for another system", detail)
        }
        None => {
            let detail = format!("A write has been under way for {seconds} s. The job loses no row meanwhile.");
            State::Trouble.because("An output does not answer", detail).warning_of(output.unwrap_or_default())
        }
    }
}

pub fn of_output(output: usize) -> Option<Finding> {
    outages().iter().find(|wait| wait.output == Some(output)).map(finding)
}

pub fn of_job() -> Option<Finding> {
    outages().first().map(finding)
}

/// Then the job cannot save a checkpoint.
pub fn is_output_stuck() -> bool {
    outages().iter().any(|wait| wait.output.is_some())
}

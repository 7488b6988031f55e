use std::thread::sleep;
use std::time::Duration;

use rustix::process::Signal;

use super::{RUN, Results, SAVING, prepared};
use crate::support::{Folder, Node, Running, rounds, wait_until};

/// More than there are in one commit of the prepared job.
const STEPS: u32 = 60;

fn with_fault(folder: &Folder, flags: &str, fault: &str, step: u32) -> Running {
    folder.start_with_fault(&format!("{RUN} {SAVING} {flags}"), fault, step)
}

fn has_checkpoint(folder: &Folder) -> bool {
    folder.path("saved/checkpoint").exists()
}

#[test]
fn kills_at_random_moments_with_changing_workers_lose_and_repeat_nothing() {
    let (expected, mut resumed) = (Results::undisturbed(), 0);
    for seed in 0..rounds(4) {
        let (folder, mut random, mut story) = (prepared(), fastrand::Rng::with_seed(seed), format!("seed {seed}"));
        for _ in 0..5 {
            let (workers, step) = (format!("--workers {}", random.usize(1..=4)), random.u32(1..STEPS));
            let ended = match random.u8(..5) {
                0..2 => with_fault(&folder, &workers, "KILL_AT_STEP", step).finish(),
                kind => {
                    let last = || folder.path("saved/checkpoint").metadata().and_then(|about| about.modified()).ok();
                    let (before, mut job) = (last(), folder.start(&format!("{RUN} {SAVING} {workers}")));
                    wait_until("a checkpoint", || last() != before || job.has_ended());
                    sleep(Duration::from_micros(random.u64(..60_000)));
                    if !job.has_ended() {
                        job.signal(if kind == 2 { Signal::INT } else { Signal::KILL });
                    }
                    job.finish()
                }
            };
            story += &format!("\n{workers}: {:?} {}", ended.status, ended.stderr);
            assert!(matches!(ended.status, None | Some(0)), "{story}");
            resumed += u64::from(ended.stderr.contains("resuming"));
        }
        folder.host(&format!("{RUN} {SAVING}")).ok();
        Results::of(&folder).assert_same(&expected, &story);
    }
    println!("{resumed} runs resumed in mid-job");
    assert!(resumed >= rounds(4));
}

#[test]
fn a_kill_at_each_step_of_a_commit_loses_and_repeats_nothing() {
    let (expected, mut folder) = (Results::undisturbed(), prepared());
    for step in 1..=STEPS {
        let ended = with_fault(&folder, &format!("--workers {}", 1 + step % 3), "KILL_AT_STEP", step).finish();
        // The job may get to its end between kills, and then begins again.
        if ended.status.is_some() || ended.stderr.contains("has finished") || step == STEPS {
            folder.host(&format!("{RUN} {SAVING}")).ok();
            Results::of(&folder).assert_same(&expected, &format!("step {step}"));
            folder = prepared();
        }
    }
}

#[test]
fn a_full_disk_is_named_and_the_job_resumes_once_there_is_room() {
    let folder = prepared();
    for step in [1, 9, 14, 17, 21, 26] {
        with_fault(&folder, "", "FULL_AT_STEP", step)
            .finish()
            .exits(1)
            .says(&["No space left", "the same command resumes"]);
    }
    folder.host(&format!("{RUN} {SAVING}")).ok();
    Results::of(&folder).assert_same(&Results::undisturbed(), "a full disk");
}

#[test]
fn a_finished_job_adds_nothing_and_keeps_no_old_checkpoints() {
    let folder = prepared();
    folder.host(&format!("{RUN} {SAVING}")).ok();
    let first = Results::of(&folder);
    folder.host(&format!("{RUN} {SAVING} --workers 3")).ok().says(&["has finished"]);
    Results::of(&folder).assert_same(&first, "a second run");
    let names = folder.path("saved").read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
    let manifest = String::from_utf8_lossy(&std::fs::read(folder.path("saved/checkpoint")).unwrap()).into_owned();
    for name in names.filter(|name| !["checkpoint", "lock", "published"].contains(&name.as_str())) {
        assert!(name.starts_with("staged-") && manifest.contains(&format!("\"{name}\"")), "{name} is left over");
    }
}

#[test]
fn a_job_goes_on_without_its_lost_nodes_and_on_other_nodes() {
    let (nodes, folder) = ([""; 3].map(Node::start), prepared());
    let ended = with_fault(&folder, "", "KILL_AT_STEP", STEPS / 2).finish();
    assert!(ended.status.is_none() && has_checkpoint(&folder));
    let mut job = folder.start(&format!("{RUN} {SAVING} --workers 1 {}", Node::flags(&nodes)));
    let saved = || std::fs::read(folder.path("saved/checkpoint")).unwrap();
    let before = saved();
    wait_until("a checkpoint of the cluster", || saved() != before || job.has_ended());
    nodes[..2].iter().for_each(|node| node.process.signal(Signal::KILL));
    let [one, other] = [0, 1].map(|lost| format!("node {} was lost", nodes[lost].address));
    job.finish().ok().says(&[&one, &other, "going on without it"]);
    Results::of(&folder).assert_same(&Results::undisturbed(), "the loss of a node");
}
